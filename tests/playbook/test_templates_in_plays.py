"""Templates as public roles write them, run by agents on this machine."""

import json

import pytest

from tests.playbook.test_loader import problems
from tpustack.playbook.template.scope import Scope


def test_templates_as_roles_write_them(play_here, write, load, tmp_path):
    write(
        "templates/main.j2",
        "#jinja2: variable_start_string: '[[', variable_end_string: ']]'\n"
        "{{ kept }} {% for part in parts %}{% include part %}{% endfor %}",
    )
    part = write("templates/part.j2", "[[ word ]]")
    text = """
    - hosts: h0
      vars: {parts: [part.j2], word: included}
      tasks:
        - template: src=main.j2 dest=made
        - set_fact: {numbers: [1]}
        - debug: msg="{% set _ = numbers.append(2) %}{{ numbers }}"
        - debug: msg="still {{ numbers }}"
    """
    assert play_here(text).said == {"h0": ["[1, 2]", "still [1]"]}
    assert (tmp_path / "made").read_text() == "{{ kept }} included"
    assert part in load(text).files()
    write("templates/main.j2", "#jinja2: trim: True\n")
    assert "no option 'trim'" in problems(load, text)[0].message


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("{{ {'a': {'b': 1}} }}", {"a": {"b": 1}}),
        ("{{ numbers }}\n", [1, 2]),
        ("{% set r = [] %}{% for n in numbers %}{{ r.append(n * 2) }}{% endfor %}{{ r }}", [2, 4]),
        ("{% if numbers %}{{ [3] }}{% endif %}", [3]),
        ("{{ numbers }}{{ numbers }}", "[1, 2][1, 2]"),
        ("{{ numbers | select('odd') | length }}", 1),
        ("{{ numbers | map('string') + ['3'] }}", ["1", "2", "3"]),
        ("{{ numbers[0] }}\n", "1\n"),
        ("{{ query('file', '{{ stem }}.txt') }}", ["{{ stem }}"]),
        ("{{ stem }} {{ '{{ stem }}' }}", "note {{ stem }}"),
    ],
)
def test_what_a_template_gives(write, tmp_path, template, value):
    write("note.txt", "{{ stem }}")
    scope = Scope({}, {"numbers": [1, 2], "stem": "note"}, {}, {}, (tmp_path,))
    assert scope.render(template) == value


def test_a_list_on_a_line_of_its_own_is_still_text_to_a_task(play_here, tmp_path):
    tasks = [
        {"copy": {"content": "{{ names }}\n", "dest": "copied"}},
        {"shell": {"cmd": "cat > piped", "stdin": "{{ names }}\n", "stdin_add_newline": False}},
    ]
    play_here(json.dumps([{"hosts": "h0", "tasks": tasks}]), {"names": ["a"]})
    assert {(tmp_path / name).read_text() for name in ("copied", "piped")} == {"['a']\n"}

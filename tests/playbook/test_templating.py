from hypothesis import given, settings
from hypothesis import strategies as st

from tpustack.playbook.template import templating
from tpustack.playbook.template.jinja import compile_text
from tpustack.playbook.template.values import UndefinedVariable

VALUES = {
    "a": "text",
    "n": None,
    "e": "end\n",
    "d": {"k": 1.5, "items": 2, "l": [True]},
    "true": "shadowed",
}
PIECES = [
    "{{ a }}",
    "{{n}}",
    "{{ e }}",
    "{{ d.k }}",
    "{{ d.l }}",
    "{{ true }}",
    "{{ d.items.x }}",
    "{{ z }}",
]
PIECES += ["{", "}", "%", "#", "\n", "\r", " ", "{{- a }}", "{{", "x"]


def lookup(name):
    if name not in VALUES:
        raise UndefinedVariable(name)
    return VALUES[name]


@settings(max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_the_shortcut_for_plain_names_agrees_with_jinja(text):
    filled = templating.fill_in_names(text, lookup)
    if filled is not None:
        by_jinja = compile_text(text, False).run(lookup)
        assert filled == getattr(by_jinja, "text", by_jinja)


def test_plain_names_take_the_shortcut():
    assert templating.fill_in_names("{{ a }}/{{ d.k }}\n", lookup) == "text/1.5\n"

"""`tpustack inventory`."""

from __future__ import annotations

from tpustack.cli.common import StackOption, note


def inventory(stack: StackOption = None) -> None:
    """Print the workers as an Ansible inventory, in YAML, with their routes and pinned keys.

    Save it to a file, and give that to `ansible-playbook -i`. It holds no secret.
    """
    import yaml

    from tpustack.engine.handle import open_deployed_stack
    from tpustack.ops.ansible_inventory import ansible_inventory
    from tpustack.ops.ssh_config import write_ssh_config

    opened = open_deployed_stack(stack)
    made = ansible_inventory(write_ssh_config(opened))
    if not made["all"]["hosts"]:
        note(f"Stack '{opened.name}' has no worker that is up.")
    print(yaml.safe_dump(made, sort_keys=False), end="")

import subprocess
import sys

import pulumi
import pytest

from tpustack import components

PROGRAM = """
import sys, time
import pulumi_gcp as gcp
from tpustack.components.compute_sdk import begin_import

begin_import()
while "pulumi_gcp.compute.address" not in sys.modules:
    time.sleep(0.001)
print(gcp.compute.Subnetwork.__name__, hasattr(gcp.compute, "Nothing"))
"""


@pytest.mark.slow
def test_a_program_may_use_the_sdk_while_it_is_being_imported():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Subnetwork False\n", "")


def test_no_component_makes_pulumi_import_more_of_the_sdk():
    """Pulumi evaluates a component's annotations, and pulumi-gcp imports what they name."""
    for component in (getattr(components, name) for name in components.__all__):
        if isinstance(component, type) and issubclass(component, pulumi.Resource):
            assert not [hint for hint in component.__annotations__.values() if "gcp." in hint]

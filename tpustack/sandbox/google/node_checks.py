"""The reasons for which the TPU API refuses a node at once."""

from __future__ import annotations

from tpustack.catalog import region_of

from . import disks, hardware, os_login, shared_vpc
from .errors import ApiError, Json, invalid_argument, not_modelled
from .labels import check_labels, check_metadata
from .networks import RFC_1035, path_of
from .world import Node, Project, World

_SCOPES = "https://www.googleapis.com/auth/"
_DEFAULT_SCOPES = (
    *("devstorage.read_write", "logging.write", "service.management", "servicecontrol"),
    "cloud-platform",
)


def checked_node(world: World, project: Project, zone: str, name: str, request: Json) -> Node:
    """The node that this request asks for, with the server's defaults filled in."""
    if not RFC_1035.fullmatch(name):
        raise invalid_argument(f'The field "NodeId" cannot be "{name}": invalid resource name.')
    node = Node(project.id, zone, name, dict(request))
    if node.name in world.nodes:
        raise ApiError("ALREADY_EXISTS", f"Resource '{node.name}' already exists")
    for field in ("bootDiskConfig", "cidrBlock"):
        if request.get(field):
            raise not_modelled(f"a node's {field}")
    _check_identity(project)
    check_patchable_fields(request)
    os_login.check_policy(project, request.get("metadata", {}))
    if sum(request.get("schedulingConfig", {}).values()) > 1:
        raise invalid_argument("Only one of spot, preemptible and reserved can be set.")
    if (runtime := request.get("runtimeVersion", "")) not in hardware.runtimes(world):
        raise invalid_argument(f'The field "RuntimeVersion" cannot be "{runtime}": not found.')
    node.body["acceleratorType"] = _accelerator_type(world, zone, request)
    node.body["networkConfig"] = _network_config(world, project, zone, request)
    node.body["cidrBlock"] = world.compute[node.subnet]["ipCidrRange"]
    node.body["serviceAccount"] = _service_account(world, project, request)
    if request.get("schedulingConfig", {}).get("reserved"):
        node.reservation = ""
    disks.check_suitable(world, node, node.body)
    return node


def check_patchable_fields(body: Json) -> None:
    check_labels(body.get("labels", {}))
    check_metadata(body.get("metadata", {}))
    for tag in body.get("tags", []):
        if not RFC_1035.fullmatch(tag):
            raise invalid_argument(f'The field "Tags" cannot be "{tag}": not an RFC 1035 name.')
    if len(body.get("description", "")) > 512:
        raise invalid_argument('The field "Description" cannot be longer than 512 characters.')


def _check_identity(project: Project) -> None:
    if "tpu.googleapis.com" not in project.identities:
        raise ApiError(
            "PERMISSION_DENIED",
            "Cloud TPU got permissions denied when trying to access the customer project. Make "
            f"sure that the IAM account 'service-{project.number}@cloud-tpu.iam.gserviceaccount"
            ".com' exists and has the 'Cloud TPU API Service Agent' role.",
        )


def _accelerator_type(world: World, zone: str, request: Json) -> str:
    name, config = request.get("acceleratorType", ""), request.get("acceleratorConfig")
    if bool(name) == bool(config):
        raise invalid_argument("Exactly one of AcceleratorType and AcceleratorConfig must be set.")
    for offered in hardware.offered_types(world, zone):
        if offered == name or hardware.accelerator_config(offered) == config:
            return offered
    raise invalid_argument(f'The accelerator "{name or config}" was not found in zone {zone}.')


def _network_config(world: World, project: Project, zone: str, request: Json) -> Json:
    configs = request.get("networkConfigs", [])
    if configs and "networkConfig" in request:
        raise invalid_argument("Only one of NetworkConfig and NetworkConfigs can be set.")
    if len(configs) > 1:
        raise not_modelled("a node with several network interfaces")
    config: Json = configs[0] if configs else request.get("networkConfig", {})
    region = region_of(zone)
    network_text = config.get("network") or "default"
    subnet_text = config.get("subnetwork") or "default"
    network = path_of(network_text, project.id, "global/networks")
    subnet = path_of(subnet_text, project.id, f"regions/{region}/subnetworks")
    if network not in world.compute or "/networks/" not in network:
        raise invalid_argument(
            f'The field "Network" cannot be "{network_text}": requested resource not found.'
        )
    if subnet not in world.compute:
        problem = "requested resource not found"
    elif f"/regions/{region}/subnetworks/" not in subnet:
        problem = f"it is not in region {region}"
    elif world.compute[subnet]["network"] != world.compute[network]["selfLink"]:
        problem = f"it is not in network {network}"
    else:
        shared_vpc.check_node(world, project, subnet)
        return config | {"network": network, "subnetwork": subnet}
    raise invalid_argument(f'The field "Subnetwork" cannot be "{subnet_text}": {problem}.')


def _service_account(world: World, project: Project, request: Json) -> Json:
    asked = request.get("serviceAccount", {})
    email = asked.get("email") or project.default_account
    if email != project.default_account:
        missing = invalid_argument(f'The service account "{email}" does not exist.')
        account = world.accounts.get(email)
        if account is None:
            raise missing
        if account.unseen_calls > 0:
            account.unseen_calls -= 1
            raise missing
    scopes = asked.get("scope") or [_SCOPES + each for each in _DEFAULT_SCOPES]
    return {"email": email, "scope": list(dict.fromkeys([*scopes, f"{_SCOPES}pubsub"]))}

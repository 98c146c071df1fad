"""A Slice's inputs and outputs."""

from tpustack.provider.resource import Property

INPUTS = {
    "project": Property("string", "The Google Cloud project's id.", required=True),
    "name": Property("string", "The TPU's name in the cloud.", required=True),
    "key": Property("string", "Its key in the environment file. Only kept."),
    "copyOf": Property("string", "With `count`: the key of its entry. Only kept."),
    "ownerId": Property("string", "From its Claim.", required=True),
    "claimedZones": Property("strings", "From its Claim.", required=True),
    "claimedApis": Property("strings", "From its Claim. Default: tpu."),
    "type": Property("string", "The accelerator type, such as v6e-16.", required=True),
    "zones": Property("strings", "Zones, in order of preference.", required=True),
    "capacity": Property("string", "Such as spot, on-demand or flex-start.", required=True),
    "api": Property("string", "tpu or compute. Default: tpu, for a type that it serves."),
    "maxRun": Property("integer", "The length of a flex-start run, in seconds."),
    "bootDiskGb": Property("integer", "On Compute Engine: the size of each worker's boot disk."),
    "fallbacks": Property("any", "What else will do. Each has a type, zones and a capacity."),
    "reservation": Property("string", "A reservation's name or id, for reserved capacity."),
    "queued": Property("boolean", "Whether to ask through a queued resource."),
    "race": Property("boolean", "Whether to queue in all zones at once."),
    "wait": Property("number", "Seconds to wait for capacity. Default: ask once."),
    "slices": Property("integer", "How many slices of this type. Default: 1."),
    "enabled": Property("boolean", "False releases the TPU. Default: true."),
    "expires": Property("string", "When to release the TPU, as an RFC 3339 time."),
    "release": Property("any", "`whenIdle` in seconds, and the `jobs` whose end releases it."),
    "grantEnd": Property("string", "When to stop asking for it, as an RFC 3339 time."),
    "protect": Property("boolean", "Whether to refuse to replace or delete the TPU."),
    "adopt": Property("string", "The id of a TPU made elsewhere, from `tpustack adopt`."),
    "runtime": Property("string", "Default: by generation, chosen at creation."),
    "network": Property("string", "A network's name, id or self link."),
    "subnets": Property("stringMap", "A subnet's name, id or self link for each region."),
    "externalIps": Property("boolean", "Whether each worker has an external address."),
    "serviceAccount": Property("string", "The email address of the workers' account."),
    "tags": Property("strings", "Network tags."),
    "labels": Property("stringMap", "Labels."),
    "sshKeys": Property("strings", "Public keys, each as `USER:TYPE BASE64 COMMENT`."),
    "osLogin": Property("boolean", "Whether workers use OS Login in place of sshKeys."),
    "dataDisks": Property(
        "any", "Disks to attach, each a `source` and a `mode`: ro or rw.", part="source"
    ),
    "hasRecovery": Property("boolean", "Whether `heal` is to leave it once its Recovery is gone."),
    "access": Property("any", "How to reach the workers. Only kept."),
}

OUTPUTS = {
    "phase": Property("string", "ready, pending, released, preempted or another.", required=True),
    "zone": Property("string", "Where it is. Absent while there is no TPU."),
    "resolvedRuntime": Property("string", "The runtime in use.", required=True),
    "resolvedType": Property("string", "With fallbacks: the type that it got."),
    "resolvedCapacity": Property("string", "With fallbacks: the capacity that it got."),
    "resolvedApi": Property("string", "The back end that holds it. Absent: tpu."),
    "runEnds": Property("string", "When its flex-start run ends, as an RFC 3339 time."),
    "workers": Property("any", "Addresses and host keys. Empty unless ready.", required=True),
    "requests": Property("any", "The queued requests that it holds, until each is gone."),
    "lastApplied": Property("any", "After a failed update: the inputs that last worked."),
}

# `hasRecovery` is read from the saved inputs, so a change of it needs no update.
# `claimedApis` changes only with another input, and is unknown in previews of the first release's.
COMPARED = [key for key in INPUTS if key not in ("hasRecovery", "claimedApis")]

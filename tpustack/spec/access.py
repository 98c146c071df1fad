"""The `access` section: how the workers are reached, and by whom."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from tpustack.base.errors import BadInput
from tpustack.base.yamlfile import read_text
from tpustack.spec.base import Model, refuse
from tpustack.spec.sources import Ranges, check_sources
from tpustack.spec.values import AnyCase, Distinct, Key, matching

_KEY_TYPE_PREFIXES = ("ssh-", "ecdsa-", "sk-")


def _not_root(user: str) -> str:
    if user == "root":
        raise refuse("bad-user", "TPU images refuse logins as root. Any other user gets sudo.")
    return user


class AccessSpec(Model):
    """How SSH reaches the workers."""

    late_keys = frozenset({"allow_from", "keys", "user"})

    via: Annotated[Literal["iap", "external", "internal", "proxy"], AnyCase] = "iap"
    """`iap`: through Google's tunnel, with gcloud. `external`: each worker has a public address.
    `internal`: you are inside the VPC. `proxy`: through a proxy VM, as a jump host."""
    proxy: Key | None = Field(default=None, validate_default=True)
    """With `via: proxy`, the key of the proxy to jump through."""
    public: bool = False
    """Let the whole internet reach SSH."""
    allow_from: Ranges | None = Field(default=None, validate_default=True)
    """Who may reach SSH. Required for `external` and `proxy`."""
    user: Annotated[
        str,
        matching(r"[a-z_][a-z0-9_-]{0,31}", "bad-user", "a Linux user name"),
        AfterValidator(_not_root),
    ] = "tpu"
    """Who you are on the workers."""
    keys: Distinct[str] = Field(default_factory=list)
    """Public keys besides the stack's own: `.pub` files, or the keys themselves."""

    @field_validator("proxy")
    @classmethod
    def _goes_with_via(cls, key: str | None, info: ValidationInfo) -> str | None:
        via = info.data.get("via")
        if via == "proxy" and key is None:
            raise refuse("no-proxy", "`via: proxy` needs `proxy: KEY`, naming one of `proxies`.")
        if via not in ("proxy", None) and key is not None:
            raise refuse("unused-proxy", f"It has no effect with `via: {via}`. Add `via: proxy`.")
        return key

    @field_validator("allow_from")
    @classmethod
    def _named_sources(cls, ranges: Any, info: ValidationInfo) -> Any:
        via = info.data.get("via")
        if via == "iap" and (ranges is not None or info.data.get("public")):
            raise refuse(
                "unused-sources",
                "With `via: iap`, the default, IAM decides who gets in and no address is let in. "
                "Remove `allow_from` and `public`, or choose `via: external` or `via: proxy`.",
            )
        return check_sources(ranges, info, required=via in ("external", "proxy"))


def read_public_keys(entry: str, base: Path) -> list[str]:
    """The keys that one entry of `keys` stands for, each `TYPE BASE64`."""
    from tpustack.ssh.keys import is_public_key, without_comment

    is_inline = entry.startswith(_KEY_TYPE_PREFIXES) and " AAAA" in entry
    text = entry if is_inline or "PRIVATE KEY" in entry else _read_key_file(entry, base)
    name = "This" if text is entry else f"'{entry}'"
    if "PRIVATE KEY" in text:
        raise _bad_key(f"{name} is a private key. Name its .pub file instead.")
    lines = [line for line in text.splitlines() if line.strip()[:1] not in ("", "#")]
    if not lines or not all(map(is_public_key, lines)):
        raise _bad_key(f"{name} is not in the form 'ssh-ed25519 AAAA...', one key a line.")
    return list(map(without_comment, lines))


def _read_key_file(entry: str, base: Path) -> str:
    try:
        return read_text(base / Path(entry).expanduser())
    except BadInput as error:
        raise _bad_key(f"'{entry}': {error.problems[0].message}") from None


def _bad_key(message: str) -> BadInput:
    return BadInput.of("bad-public-key", message)

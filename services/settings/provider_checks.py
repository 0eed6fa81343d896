"""The mistakes in a provider's entry that depend on its kind."""

import ssl
from collections.abc import Iterator
from pathlib import Path

import msgspec

from services.settings.config import ProviderConfig
from services.settings.provider_kinds import KINDS, OPTIONS


def provider_mistakes(provider: ProviderConfig, *, is_asr: bool) -> Iterator[str]:
    """Each begins with its key's path within the entry."""
    kind, given = provider.provider, provider.endpoint_config
    traits, values = KINDS[kind], msgspec.to_builtins(given)
    keys = traits.keys
    if is_asr and not traits.takes_audio:
        others = ", ".join(name for name, each in KINDS.items() if each.takes_audio)
        yield f"provider: {kind} takes no audio; expected one of {others}"
    if provider.endpoint and not keys:
        yield f"endpoint: a provider of the kind {kind} has none; expected no such key"
    for key, value in values.items():
        if value and key not in keys:
            expected = f"only {', '.join(keys)}" if keys else "no endpointConfig"
            yield f"endpointConfig.{key}: not a key of the kind {kind}; expected {expected}"
    for key, expected in traits.required_keys.items():
        if not values[key]:
            yield f"endpointConfig.{key}: expected {expected}"
    if given.ca_bundle:
        try:
            trusting(given.ca_bundle)
        except OSError, ValueError:
            yield "endpointConfig.caBundle: expected a readable file of PEM certificates"
    for level_id, served in provider.serves.items():
        for name in served.capabilities.parameters or ():
            if name not in OPTIONS:
                path = f"serves.{level_id}.capabilities.parameters"
                yield f"{path}: no option is named {name!r}; expected any of {', '.join(OPTIONS)}"


def trusting(ca_bundle: str | None) -> ssl.SSLContext:
    """Verifies a server against the system's roots and those of the bundle."""
    context = ssl.create_default_context()
    if ca_bundle:
        context.load_verify_locations(Path(ca_bundle).expanduser())
        # An authority that the operator names may lack the extensions that RFC 5280 asks for.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context

"""Builds each provider's client. Every import here is slow, so each waits until its provider is chosen."""

import os
import re
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from rootcall.agent.concessions import Concession, Concessions
from rootcall.agent.models import ModelChoice, ModelError

if TYPE_CHECKING:
    import httpx2
    from pydantic_ai.models import Model

MARKS_FAILURES = ("anthropic", "bedrock")  # the others have no flag on a failed call's result
AZURE_API_VERSION = "2024-10-21"
OF_CLIENT = frozenset({Concession.AZURE_CHAT, Concession.NO_SEALED_REASONING})  # which take another client

Client: TypeAlias = tuple["Model", dict[str, Any]]
"""The model, and the settings that each request to it carries."""


class Needs(NamedTuple):
    http: "httpx2.AsyncClient | None"
    """None leaves the library to make its own."""
    concessions: Concessions


def client_for(choice: ModelChoice, needs: Needs) -> Client:
    try:
        return _BUILDERS[choice.provider](choice, needs)
    except ImportError:
        raise ModelError(f"{choice} needs rootcall installed with the '{choice.provider}' extra") from None


def _key(choice: ModelChoice, *variables: str) -> str:
    key = choice.entry.api_key or next(filter(None, map(os.environ.get, variables)), None)
    if not key and not choice.entry.base_url:
        raise ModelError(f"{choice} needs a key; set {variables[0]}")
    return key or "none"


def _caching(provider: str) -> dict[str, Any]:
    """Return the settings that turn on prompt caching. The library leaves out those that a model does not take."""
    return {f"{provider}_cache_{part}": True for part in ("tool_definitions", "instructions", "messages")}


def _openai(choice: ModelChoice, needs: Needs) -> Client:
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(
        base_url=choice.entry.base_url, api_key=_key(choice, "OPENAI_API_KEY"), http_client=needs.http
    )
    return OpenAIResponsesModel(choice.name, provider=provider), {"openai_store": False}


def _azure(choice: ModelChoice, needs: Needs) -> Client:
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.azure import AzureProvider

    endpoint = choice.entry.base_url or os.environ.get("AZURE_OPENAI_ENDPOINT")
    if not endpoint:
        raise ModelError(f"{choice} needs an endpoint; set AZURE_OPENAI_ENDPOINT")
    key = _key(choice, "AZURE_OPENAI_API_KEY")
    version = choice.entry.api_version or os.environ.get("OPENAI_API_VERSION")
    resource = re.sub(r"/openai/(?:deployments/|responses).*|/+$", "", endpoint)  # the portal also shows whole URLs
    if not resource.endswith("/v1") and (version or Concession.AZURE_CHAT in needs.concessions):
        version = version or AZURE_API_VERSION
        provider = AzureProvider(azure_endpoint=resource, api_key=key, api_version=version, http_client=needs.http)
        return OpenAIChatModel(choice.name, provider=provider), {}
    base = resource if resource.endswith("/v1") else f"{resource.removesuffix('/openai')}/openai/v1"
    provider = AzureProvider(azure_endpoint=base, api_key=key, http_client=needs.http)
    # The library goes by the name to tell whether a model reasons, and a deployment can have any.
    sealed = Concession.NO_SEALED_REASONING not in needs.concessions
    profile = OpenAIModelProfile(openai_supports_encrypted_reasoning_content=sealed)
    is_known = sealed and re.match(r"gpt-|o\d", choice.name)
    model = OpenAIResponsesModel(choice.name, provider=provider, profile=None if is_known else profile)
    return model, {"openai_store": False, "extra_headers": {"api-key": key}}


def _anthropic(choice: ModelChoice, needs: Needs) -> Client:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    base_url = choice.entry.base_url and choice.entry.base_url.rstrip("/").removesuffix("/v1")
    provider = AnthropicProvider(base_url=base_url, api_key=_key(choice, "ANTHROPIC_API_KEY"), http_client=needs.http)
    # Given no timeout, the SDK refuses a large limit on output tokens unless the reply is streamed.
    return AnthropicModel(choice.name, provider=provider), _caching("anthropic") | {"timeout": choice.entry.timeout}


def _bedrock(choice: ModelChoice, _needs: Needs) -> Client:
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    provider = BedrockProvider(base_url=choice.entry.base_url, region_name=region)
    return BedrockConverseModel(choice.name, provider=provider), _caching("bedrock")


def _gemini(choice: ModelChoice, needs: Needs) -> Client:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    key = _key(choice, "GEMINI_API_KEY", "GOOGLE_API_KEY")
    provider = GoogleProvider(api_key=key, base_url=choice.entry.base_url, http_client=needs.http)
    return GoogleModel(choice.name, provider=provider), {}


_BUILDERS = {
    "openai": _openai,
    "openai-responses": _openai,
    "azure": _azure,
    "anthropic": _anthropic,
    "bedrock": _bedrock,
    "gemini": _gemini,
}

"""Builds each provider's client. Every import here is slow, so each waits until its provider is chosen."""

import os
from typing import TYPE_CHECKING, Any

from rootcall.agent.models import ModelChoice, ModelError

if TYPE_CHECKING:
    from pydantic_ai.models import Model

MARKS_FAILURES = ("anthropic", "bedrock")  # the others have no flag on a failed call's result
AZURE_API_VERSION = "2024-10-21"


def client_for(choice: ModelChoice) -> tuple["Model", dict[str, Any]]:
    """The model, and the settings that each request to it carries."""
    try:
        return _BUILDERS[choice.provider](choice)
    except ImportError:
        raise ModelError(f"{choice} needs rootcall installed with the '{choice.provider}' extra") from None


def _key(choice: ModelChoice, *variables: str) -> str:
    key = choice.entry.api_key or next(filter(None, map(os.environ.get, variables)), None)
    if not key and not choice.entry.base_url:
        raise ModelError(f"{choice} needs a key; set {variables[0]}")
    return key or "none"


def _openai(choice: ModelChoice) -> tuple["Model", dict[str, Any]]:
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=choice.entry.base_url, api_key=_key(choice, "OPENAI_API_KEY"))
    return OpenAIResponsesModel(choice.name, provider=provider), {"openai_store": False}


def _azure(choice: ModelChoice) -> tuple["Model", dict[str, Any]]:
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.azure import AzureProvider

    endpoint = choice.entry.base_url or os.environ.get("AZURE_OPENAI_ENDPOINT")
    if not endpoint:
        raise ModelError(f"{choice} needs an endpoint; set AZURE_OPENAI_ENDPOINT")
    key = _key(choice, "AZURE_OPENAI_API_KEY")
    if endpoint.rstrip("/").endswith("/v1"):
        provider = AzureProvider(azure_endpoint=endpoint, api_key=key)
        return OpenAIResponsesModel(choice.name, provider=provider), {"openai_store": False}
    version = choice.entry.api_version or os.environ.get("OPENAI_API_VERSION", AZURE_API_VERSION)
    return OpenAIChatModel(
        choice.name, provider=AzureProvider(azure_endpoint=endpoint, api_key=key, api_version=version)
    ), {}


def _anthropic(choice: ModelChoice) -> tuple["Model", dict[str, Any]]:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    base_url = choice.entry.base_url and choice.entry.base_url.rstrip("/").removesuffix("/v1")
    provider = AnthropicProvider(base_url=base_url, api_key=_key(choice, "ANTHROPIC_API_KEY"))
    caching = {f"anthropic_cache_{part}": True for part in ("tool_definitions", "instructions", "messages")}
    return AnthropicModel(choice.name, provider=provider), caching


def _bedrock(choice: ModelChoice) -> tuple["Model", dict[str, Any]]:
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return BedrockConverseModel(
        choice.name, provider=BedrockProvider(base_url=choice.entry.base_url, region_name=region)
    ), {}


def _gemini(choice: ModelChoice) -> tuple["Model", dict[str, Any]]:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    provider = GoogleProvider(api_key=_key(choice, "GEMINI_API_KEY", "GOOGLE_API_KEY"), base_url=choice.entry.base_url)
    return GoogleModel(choice.name, provider=provider), {}


_BUILDERS = {
    "openai": _openai,
    "openai-responses": _openai,
    "azure": _azure,
    "anthropic": _anthropic,
    "bedrock": _bedrock,
    "gemini": _gemini,
}

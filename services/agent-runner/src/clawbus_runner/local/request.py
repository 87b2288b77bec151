"""The part of OpenAI's chat request that a local model honours. Other fields are ignored."""

from typing import Annotated, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, JsonValue


def _text_of(content: object) -> object:
    if content is None:
        return ""
    if not isinstance(content, list):
        return content
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
        raise ValueError("a local model reads only text; use a hosted model for images, audio and files")
    return "\n".join(part["text"] for part in content)


class CalledFunction(BaseModel):
    name: str
    arguments: str


class ChatToolCall(BaseModel):
    id: str
    type: Literal["function"] = "function"
    function: CalledFunction


class ChatMessage(BaseModel):
    role: Literal["system", "user", "assistant", "tool"]
    content: Annotated[str, BeforeValidator(_text_of)] = ""
    tool_calls: list[ChatToolCall] | None = None
    tool_call_id: str | None = None


class Function(BaseModel):
    name: str
    description: str = ""
    parameters: dict[str, JsonValue] = {"type": "object", "properties": {}}


class ChatTool(BaseModel):
    type: Literal["function"] = "function"
    function: Function


class ChatRequest(BaseModel):
    """The body of `POST /v1/chat/completions`."""

    messages: list[ChatMessage] = Field(min_length=1)
    tools: list[ChatTool] | None = None
    tool_choice: Literal["auto", "none"] | None = None
    stream: bool | None = None
    max_tokens: int | None = Field(
        default=None, ge=1, validation_alias=AliasChoices("max_completion_tokens", "max_tokens")
    )
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, gt=0, le=1)
    stop: list[str] | str | None = None

    @property
    def offered_tools(self) -> list[ChatTool]:
        return [] if self.tool_choice == "none" else self.tools or []

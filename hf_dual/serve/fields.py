"""The fields of a request, which may come as JSON, as a form or in the query string."""

import hmac
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import Request

from hf_dual.data.languages import english_name
from hf_dual.serve.guard import FULL_TEXTS, Policy

_MOST_TEXTS = 1000
Code = Annotated[str, Field(max_length=35)]
Texts = Annotated[list[str], Field(max_length=_MOST_TEXTS)]


class Keyed(BaseModel):
    api_key: str | None = Field(None, description="If the server has one.")

    def texts(self) -> list[str]:
        return []


class Detect(Keyed):
    q: str = Field(description="The text.")

    def texts(self) -> list[str]:
        return [self.q]


class Between(Keyed):
    source: Code = Field(description='A language\'s code, or "auto".')
    target: Code = Field(description="A language's code.")


class Sentences(Between, Detect):
    alternatives: int = Field(0, ge=0, description="How many further translations to give, at most.")


class Translate(Between):
    q: str | Texts = Field(description="The text, or in JSON a list of texts.")
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, ge=0, description="How many further translations to give, at most. HTML gets none.")

    def texts(self) -> list[str]:
        return self.q if isinstance(self.q, list) else [self.q]


class Suggest(Between, Detect):
    s: str = Field(description="Its better translation.")

    def texts(self) -> list[str]:
        return [self.q, self.s]


class Check(Between):
    q: Texts = Field(description="Sentences.")
    translations: Texts = Field(description="One for each of them.")

    def texts(self) -> list[str]:
        return self.q


class TranslateFile(Between):
    file: Any = Field(description="The document.", json_schema_extra={"type": "string", "format": "binary"})
    check: bool = Field(False, description="Whether `doubts` also has what `hf-dual check` finds.")


Fields = TypeVar("Fields", bound=Keyed)


def documented(model: type[Keyed], languages: tuple[str, str]) -> dict[str, Any]:
    """For OpenAPI, since FastAPI itself reads only one kind of body. Its example is one that the server answers."""
    kinds = ["application/json", "application/x-www-form-urlencoded"]
    kinds = ["multipart/form-data"] if model is TranslateFile else kinds
    text, translation = map(english_name, languages)
    values = {"source": languages[0], "target": languages[1], "q": text, "s": translation, "api_key": ""}
    values |= {"q": [text], "translations": [translation]} if model is Check else {}  # type: ignore[dict-item]
    schema = model.model_json_schema()
    example = {name: values[name] for name in schema["properties"] if name in values}
    for name, value in example.items():
        schema["properties"][name]["examples"] = [value]
    return {"requestBody": {"content": {kind: {"schema": schema, "example": example} for kind in kinds}}}


async def read_fields(request: Request, model: type[Fields], policy: Policy) -> Fields:
    """An empty field counts as missing."""
    given = {**request.query_params, **await _body(request)}
    given = {name: value for name, value in given.items() if value not in ("", None)}
    if policy.api_key and "api_key" not in given:
        raise HTTPException(400, "This server needs an API key, as the field api_key.")
    if policy.api_key and not hmac.compare_digest(str(given["api_key"]).encode(), policy.api_key.encode()):
        raise HTTPException(403, "Invalid API key.")
    try:
        fields = model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[-1]
        name, is_missing = first["loc"][0], first["type"] == "missing"
        fault = f"missing {name} parameter" if is_missing else f"the parameter {name} is wrong. {first['msg']}"
        raise HTTPException(400, f"Invalid request: {fault}.") from None
    lengths, limit = list(map(len, fields.texts())), policy.char_limit
    if max(lengths, default=0) > limit:
        raise HTTPException(400, f"The text has {max(lengths):,} characters, and the limit is {limit:,}.")
    if sum(lengths) > FULL_TEXTS * limit:
        raise HTTPException(
            400, f"The texts have {sum(lengths):,} characters, and the limit is {FULL_TEXTS * limit:,}."
        )
    return fields


async def _body(request: Request) -> Any:
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind == "multipart/form-data":
        return await request.form(max_files=1, max_fields=20)
    body = await request.body()
    if not (kind.endswith("json") and body):
        return await request.form(max_fields=20)
    try:
        fields = from_json(body)
    except ValueError as error:
        raise HTTPException(400, f"Invalid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise HTTPException(400, "Invalid JSON: the body must be an object with the fields.")
    return fields

"""Formats errors and warnings for a page's user, who has neither a shell nor a story file."""

import re

from fastapi.exceptions import RequestValidationError

# Each pattern of command-line advice, with its equivalent in the studio.
ADVICE_REWRITES = {
    r"`scenewright info` lists its words": "Help (?) lists its words",
    r"`scenewright scene palette` lists the (colours|classes)[^;]*": r"the palette in the File menu lists the \1",
    r", as in `[^`]*`": "",
    r"--model ([^;`]+) knows these": r"the model \1 knows these",
    r"add (a font that has it[^;`]*?),? (?:as|with) `[^;]*": r"remove it, or start the studio with \1",
    r"; [^;]*?(?:`scenewright |`generate |(?<![^ `])--[a-z]|`\w+: )[^;]*": "",  # a clause without an equivalent
    r"`(paper|layout|spread)`": r"\1",
}


def rewrite_advice(message: str) -> str:
    for pattern, replacement in ADVICE_REWRITES.items():
        message = re.sub(pattern, replacement, message)
    return message


def format_validation_error(error: RequestValidationError) -> str:
    first = error.errors()[0]
    location = ".".join(map(str, first["loc"][1:]))
    if first["type"] == "json_invalid":
        return f"the request body is not valid JSON: {first['ctx']['error']} at character {location}"
    if not location:
        return "the request body must be a JSON object, with the content type application/json"
    causes = {"missing": "this field is required", "extra_forbidden": "unknown field"}
    return f"{location}: {causes.get(first['type'], first['msg'].removeprefix('Value error, '))}"

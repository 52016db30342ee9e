"""Images for tests, as files and as the parts of a message."""

import base64
import io

from PIL import Image


def picture(color="red", size=(8, 8), kind="PNG"):
    file = io.BytesIO()
    Image.new("RGB", size, color).save(file, kind)
    return file.getvalue()


def url_of(data, media_type="image/png"):
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def part(url):
    return {"type": "image_url", "image_url": {"url": url}}


def text(words):
    return {"type": "text", "text": words}


def urls_in(body):
    """The images of a request to OpenAI's API."""
    contents = [each["content"] for each in body["messages"] if type(each["content"]) is list]
    return [each["image_url"]["url"] for parts in contents for each in parts if "image_url" in each]


RED, GREEN, BLUE = (url_of(picture(color)) for color in ("red", "green", "blue"))
BROKEN = url_of(picture()[:-20])

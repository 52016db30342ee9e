"""LangChain's `ChatOpenAI`: a bound tool on both APIs, whole and streamed; structured output."""

import functools
import json
import operator

from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from pydantic import BaseModel


@tool
def locate(precise: bool) -> str:
    """Say where the user is."""
    return "In Oslo"


class City(BaseModel):
    name: str


def streamed(model, messages):
    return functools.reduce(operator.add, model.stream(messages))


outputs = []
for use_responses_api in (False, True):
    model = ChatOpenAI(model="clerk", use_responses_api=use_responses_api).bind_tools([locate])
    for ask in (type(model).invoke, streamed):
        messages = [HumanMessage("Near me?")]
        messages.append(asked := ask(model, messages))
        messages += [locate.invoke(call) for call in asked.tool_calls]
        outputs.append(ask(model, messages).text)

extractor = ChatOpenAI(model="clerk").with_structured_output(City, method="function_calling")
outputs.append(extractor.invoke("Where?").name)
print(json.dumps(outputs))

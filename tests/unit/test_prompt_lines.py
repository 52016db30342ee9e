from turnwire_ops.talk.prompts import lines_of
from turnwire_schemas.prompts import SentPrompt


def test_a_person_is_spared_an_images_data():
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{'A' * 5000}"}}
    request = {"messages": [{"role": "user", "content": [image]}]}
    prompt = SentPrompt(
        step=1, agent="a", agent_version="v", model="m", state="open", request=request
    )
    *_, content = lines_of(prompt)
    assert content.plain.endswith(f'base64,{"A" * 32}… (5000 characters)"}}}}]')

from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from turnwire_generator.conversation import Address, Conversation
from turnwire_generator.prompt import UserMessage
from turnwire_generator.state.cache import Cache
from turnwire_generator.state.formats import encode, numbered
from turnwire_generator.state.store import Store

ANN = Address("default", "ann")


def say(store, index, content):
    store.write(ANN, Conversation(), {numbered("message", index): encode(UserMessage(content))})


@given(st.lists(st.sampled_from(["say", "say", "say a lot", "erase", "commit", "save"])))
def test_the_history_reads_the_same_whenever_its_writes_reach_the_cache(actions):
    with closing(Cache(None)) as cache:
        store, history = Store(cache), []
        for number, action in enumerate(actions):
            if action.startswith("say"):
                history.append(str(number) * (200_000 if action == "say a lot" else 1))
                say(store, len(history) - 1, history[-1])
            elif action == "erase":
                store.write(ANN, Conversation(), store.erasure(ANN, {}))
                history = []
            else:
                store.begin_commit(save=action == "save")
            for start in {0, len(history) // 2}:
                read = store.messages(ANN, "", start, len(history))
                assert [each.content for each in read] == history[start:]


@given(st.lists(st.tuples(st.sampled_from(["say", "fill", "erase", "save"]), st.integers(0, 40))))
def test_a_long_history_that_was_read_before_shows_every_later_change(actions):
    with closing(Cache(None)) as cache:
        store, history = Store(cache), []
        for number, (action, size) in enumerate(actions):
            if action == "say":
                for _ in range(size):
                    history.append(str(number))
                    say(store, len(history) - 1, history[-1])
            elif action == "fill" and size < len(history):
                history[size] = f"filled {number}"
                say(store, size, history[size])
            elif action == "erase":
                store.write(ANN, Conversation(), store.erasure(ANN, {}))
                history = []
            end = max(16, len(history) - size % 3)
            store.begin_commit(save=action == "save")
            assert [each.content for each in store.messages(ANN, "", 0, end)] == history[:end]


def test_a_saved_cache_holds_nothing_that_was_written_after_its_transaction_began(tmp_path):
    with closing(Cache(tmp_path / "cache")) as cache:
        store = Store(cache)
        say(store, 0, "committed")
        store.begin_commit(save=True)
        say(store, 1, "aborted")
        cache.save("lineage", 1)
        store.begin_commit(save=True)
    with closing(Cache(tmp_path / "cache")) as cache:
        assert Store(cache).messages(ANN, "", 0, 2) == [UserMessage("committed")]

from turnwire_generator.commit.lookahead import Lookahead

CALLS = {("calls", 3)}


def own(partition):
    return {("state", partition), ("events", partition)}


def joined_during_a_turn(lookahead, partition):
    """After the commit of its call, and after that of its reply."""
    written = own(partition)
    return lookahead.after(written | CALLS, written), lookahead.after(written, set())


def test_turns_that_come_one_at_a_time_have_their_reply_joined_ahead():
    lookahead = Lookahead()
    joined_during_a_turn(lookahead, 0)
    assert joined_during_a_turn(lookahead, 1) == (own(1), set())


def test_nothing_is_joined_ahead_while_other_turns_come_between():
    lookahead = Lookahead()
    joined_during_a_turn(lookahead, 0)
    lookahead.after(own(1) | CALLS, own(1))
    assert [lookahead.after(own(n) | CALLS, own(n)) for n in (2, 3, 3)] == [set()] * 3


def test_a_partition_that_could_not_be_written_is_not_joined():
    lookahead = Lookahead()
    joined_during_a_turn(lookahead, 0)
    assert lookahead.after({("state", 0), ("dead-letters", 0)}, own(0)) == {("state", 0)}

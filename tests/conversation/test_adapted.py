from tests.conversation.driver import Driver


def test_steps_whose_server_wanted_another_request_share_a_setup_that_says_so():
    driver = Driver()
    for adapted in (None, {"form": "written"}, {"form": "written"}):
        driver.say()
        driver.reply(adapted=adapted)
    plain, second, third = (driver.stored[""][index].step.setup for index in (1, 3, 5))
    assert plain != second == third
    assert driver.setups[second].settings == {"name": "m", "adapted": {"form": "written"}}

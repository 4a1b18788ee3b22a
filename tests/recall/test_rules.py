import pytest

from memory_interop.recall.text.rules import rules_in


@pytest.mark.parametrize(
    "rule",
    [
        "never edit a merged migration",
        "We decided to go with Stripe.",
        "All money must be stored as cents.",
        "use pnpm not npm",
        "don't touch vendor/",
        "every endpoint needs a test",
    ],
)
def test_a_rule_is_found_among_tasks(rule):
    assert [sentence for _, sentence in rules_in(f"Fix the build.\n{rule}\nThen run it.")] == [rule]


@pytest.mark.parametrize(
    "text",
    [
        "don't commit yet",
        "it always fails on the second run",
        "no, don't do that",
        "Should we always use UTC?",
        "ValueError: the port must be a number",
        "```\n# never call this twice\n```",
    ],
)
def test_what_holds_for_the_moment_or_was_pasted_is_no_rule(text):
    assert rules_in(text) == []

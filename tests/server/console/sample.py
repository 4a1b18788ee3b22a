"""Three days of a made-up product launch, in which a wrong date spreads through agents of four frameworks."""

import random
from types import SimpleNamespace

from memory_interop.server.access import Access
from memory_interop.store.views import stamped

SPACE = "launch-team"

FRAMEWORKS = {
    "researcher": "langgraph",
    "planner": "langgraph",
    "scout": "crewai",
    "writer": "autogen",
    "support": "openai_agents",
}
TOPICS = ["onboarding", "pricing", "offline mode", "the mobile app", "billing", "single sign-on", "exports", "search"]
CHORES = {
    "researcher": ("finding", "{n} of 40 interviewed customers asked about {topic}", "semantic"),
    "planner": ("task", "Review {topic} with the team, {n} open items left", "working"),
    "scout": ("signal", "A competitor changed its page on {topic}, in {n} places", "semantic"),
    "writer": ("draft", "The help article on {topic} is at revision {n}", "semantic"),
    "support": ("ticket", "A customer needs help with {topic}, and has waited {n} minutes", "episodic"),
}


def agent(space, name, run=None):
    view = space.acting_as(name, run)
    return stamped(view, source_framework=FRAMEWORKS[name])


def write_launch(store, clock, chores=12):
    """`chores` is how many routine writes come between two steps of the story."""
    space, chance = store.space(SPACE), random.Random(4)

    def work(*names):
        for _ in range(chores):
            clock.advance(chance.randint(60, 1500))
            name = chance.choice([*names, names[0], names[0], "support"])
            prefix, text, kind = CHORES[name]
            text = text.format(n=chance.randint(2, 30), topic=chance.choice(TOPICS))
            ttl = 8 * 3600 if kind != "semantic" else None
            written = agent(space, name).put(name, f"{prefix}-{space.head() + 1}", text, kind=kind, ttl=ttl)
            if chance.random() < 0.04:
                agent(space, name).delete(id=written.id)

    work("researcher", "scout")
    agent(space, "planner", "plan-1").put("team", "launch-date", "The launch is planned for the middle of March")
    budget = agent(space, "planner").put("team", "budget", {"euros": 40000, "owner": "marketing"})
    work("planner", "researcher")
    right = agent(space, "planner", "plan-2").put("team", "launch-date", "The launch is on 12 March, in Lisbon")
    work("scout", "researcher")
    scout = agent(space, "scout", "scan-7")
    rumour = scout.put("scout", "forum-post", "A forum post says that the event moved to 2 March")
    wrong = scout.put("team", "launch-date", "The launch is on 2 March, in Lisbon", derived_from=[rumour])
    work("planner", "writer")
    planner = agent(space, "planner", "plan-3")
    planner.get("team", "launch-date")
    freeze = planner.put(
        "planner", "code-freeze", "Freeze the code on 28 February, before the launch", derived_from=[wrong]
    )
    support = agent(space, "support", "chat-41")
    support.get("team", "launch-date")
    support.put("support", "reply", "Told a customer to expect the launch on 2 March")
    work("writer", "planner")
    writer = agent(space, "writer", "draft-1")
    writer.get("planner", "code-freeze")
    email = writer.put("writer", "newsletter", "New features stop at the end of February")
    work("support", "writer")
    work("researcher", "scout")

    access, week = Access(store), 7 * 86400
    purpose = "To suggest flights, I would like to know the dates and places of your events."
    pending = access.demand(SPACE, agent_id="travel-agent", purpose=purpose, rights=["read", "write"], duration=week)
    purpose = "To write the weekly summary from what the team has learned."
    digest = access.demand(
        SPACE, agent_id="digest", purpose=purpose, rights=["read"], kinds=["semantic"], duration=week
    )
    access.grant(digest.id)
    return SimpleNamespace(
        space=space, budget=budget, right=right, wrong=wrong, freeze=freeze, email=email, pending=pending
    )


def write_chats(space, clock):
    """Two conversations that were imported from 2023, and one in which an agent recalled from them."""

    def imported(session, day, *texts):
        roles = ("user", "Ana"), ("assistant", None)
        messages = [
            {"role": roles[n % 2][0], "name": roles[n % 2][1], "content": text, "timestamp": f"{day}T09:0{n}:00Z"}
            for n, text in enumerate(texts)
        ]
        return space.add_messages(messages, session_id=session, agent_id="import")

    move = imported("moving", "2023-09-14", "I live in Porto now, near the river.", "How is the new flat?", "Sunny.")
    diet = imported(
        "cooking",
        "2023-05-08",
        "I am vegetarian, and I have a severe peanut allergy. What can I cook for dinner?",
        "A lentil stew is quick, and has no nuts.",
    )
    concierge = agent(space, "support", "dinner")

    def turn(question, answer):
        clock.advance(90)
        concierge.prompt_block(question, exclude_session="dinner")
        messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        return concierge.add_messages(messages, session_id="dinner", agent_id="support", mode="append")

    concierge.profile(exclude_session="dinner")
    question, answer = turn("Book me a restaurant for dinner in Porto", "I have a table at a vegetarian place, at 8.")
    _, farewell = turn("Thanks!", "Enjoy your evening.")
    return SimpleNamespace(space=space, move=move, diet=diet, question=question, answer=answer, farewell=farewell)

"""A group's members, for the fake Telegram: who joins and leaves, what bots are told, and what they can ask.

From the Bot API's documents on `getChat`, `getChatMember`, `getChatMemberCount` and `chat_member` updates.
"""

import time


def user(person):
    return {"id": person, "is_bot": False, "first_name": f"User{person}"}


class FakeGroup:
    def __init__(self, chat, people, bots):
        self.id = chat
        self.bots = list(bots)
        self.admins = []
        """The bots that are admins. Only they get `chat_member` updates."""
        self.members = {*people, *(bot.id for bot in bots)}
        self.ever = set(self.members)
        self.details = {}
        """What `getChat` adds, such as the `username` of a public group."""
        self.moved_to = None
        for bot in bots:
            bot.meet(chat)
            bot.groups[chat] = self

    def join(self, person, *, notice=True):
        """Without `notice` there is no service message, as in a group whose members are hidden."""
        joiner = getattr(person, "user", None) or user(person)
        self.members.add(joiner["id"])
        self.ever.add(joiner["id"])
        self._tell(joiner, "left", "member", notice and {"new_chat_members": [joiner]})

    def leave(self, person, *, notice=True):
        self.members.remove(person)
        self._tell(user(person), "member", "left", notice and {"left_chat_member": user(person)})

    def become_supergroup(self, chat):
        """Returns the new group. No notice is sent, so a bot learns of it from its next call."""
        self.moved_to = chat
        return FakeGroup(chat, self.members, self.bots)

    def _tell(self, who, old, new, notice):
        for bot in self.bots:
            if notice:
                bot.say(self.id, sender=who["id"], **notice)
            if bot in self.admins:
                change = {
                    "chat": {"id": self.id, "type": "supergroup"},
                    "from": who,
                    "date": int(time.time()),
                    "old_chat_member": {"status": old, "user": who},
                    "new_chat_member": {"status": new, "user": who},
                }
                bot.push({"chat_member": change})

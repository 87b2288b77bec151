"""The team of seven with a file from the user, and one for them."""

import re

from tests.fakes.provider import call
from tests.support.telegram_channel import Channel
from tests.system.teams.scripts import following, init_team

SHEET = b"PK\x03\x04\x00cells"


async def test_a_spreadsheet_sent_to_main_reaches_coding_and_its_page_reaches_the_user(clawbus, telegram):
    channel = Channel(clawbus, telegram)
    channel.configure(config={"commands": {"ownerAllowFrom": ["telegram:42"]}})
    await init_team(clawbus, "seven")

    def path_of(name, request):
        return re.search(rf"inbox/\S+/{name}", request.text)[0]

    clawbus.provider.script = following(
        {
            "main": [
                lambda request: call(
                    "sessions_spawn",
                    agentId="coding",
                    task="Make a page",
                    files=[path_of("sales.xlsx", request)],
                ),
                "Coding is on it.",
                lambda request: f"Here it is.\nMEDIA:{path_of('page.html', request)}",
            ],
            "coding": [
                lambda request: call(
                    "exec", command=f"tail -c 5 {path_of('sales.xlsx', request)} > page.html"
                ),
                "Built.\nMEDIA:page.html",
            ],
        }
    )
    await clawbus.start()
    bot = channel.bot
    bot.files["sheet"] = SHEET
    document = {"file_id": "sheet", "file_unique_id": "sheet", "file_name": "sales.xlsx"}
    bot.say(42, caption="Make a page of this", document=document)
    assert await bot.texts(42, 3) == ["Coding is on it.", "Here it is.", ""]
    assert bot.sent_to(42)[2].file == ("document", "page.html", b"cells")

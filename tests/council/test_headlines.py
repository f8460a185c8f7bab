import threading
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from steadyhand.council.news.feeds import MAX_BYTES, parse
from steadyhand.council.news.file import read_headlines
from steadyhand.council.news.headlines import Headline, gather_news
from steadyhand.errors import UserError
from steadyhand.settings.council import NewsSettings
from tests.support.shared import shared_data

NOW = datetime(2024, 3, 15, 12, tzinfo=UTC)
FEED = """<rss version="2.0"><channel><title>Wire</title>
<item><title>Too late</title><pubDate>Fri, 15 Mar 2024 07:00:01 -0500</pubDate></item>
<item><title><![CDATA[Miners &amp; funds
 buy]]></title><pubDate>Fri, 15 Mar 2024 13:00:00 +0200</pubDate></item>
<item><title>No time</title></item>
</channel></rss>"""


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "headlines.csv").write_text(text, encoding)
        return path

    return save


@pytest.fixture
def site(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


async def test_the_news_is_the_latest_that_was_known_at_the_close_and_told_once(saved):
    rows = [
        "14T11:00:00Z,Stale",
        "15T12:00:01Z,Too late",
        "15T12:00:00Z,On time",
        "15T09:00:00Z,Twice",
        "15T10:00:00Z,TWICE",
    ]
    file = saved("timestamp,title\n" + "".join(f"2024-03-{row}\n" for row in rows))

    news = await gather_news(NewsSettings(file=file), NOW, live=False)

    assert [headline.title for headline in news.headlines] == ["On time", "Twice"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('timestamp,title,source\n2024-03-15T12:00:00Z,"Café coin, up",Wire\n', "utf-8-sig"),
        ("My news\n\nSource;Headline;Published at\n;;\nWire;Café coin, up;15.03.2024 12:00\n", "utf-16"),
        ("Date\tTime\tTitle\tSource\n2024-03-15\t13:00+01:00\tCafé coin, up\tWire\n", "utf-8"),
        ("created_at;title;sentiment;source\n2024-03-15T12:00Z;Café coin, up;0.5;Wire\n", "utf-8"),
        ("timestamp;time;title;source\n2024-03-15T12:00Z;12:00;Café coin, up;Wire\n", "utf-8"),
        ("Date;Time (UTC-5);Title;Source\n2024-03-15;07:00;Café coin, up;Wire\n", "utf-8"),
        ('time,title,source\n1710504000000,"Café coin,\nup",Wire\n', "utf-8"),
    ],
)
def test_a_file_as_users_save_it_reads_like_a_clean_one(saved, text, encoding):
    assert read_headlines(saved(text, encoding)) == [Headline(NOW, "Café coin, up", "Wire")]


@pytest.mark.parametrize(
    ("text", "known"),
    [
        ("date,title\n2024-03-15,Crash\n", ["16 00"]),
        ("date,title\n2024-03-15 00:00:00,Crash\n2024-03-16 00:00:00,Boom\n", ["16 00", "17 00"]),
        ("date,title\n2024-03-15 00:00:00,Crash\n2024-03-16 09:00:00,Boom\n", ["15 00", "16 09"]),
        ("date,time,title\n2024-03-15,12:00,Crash\n2024-03-15,,Boom\n", ["15 12", "16 00"]),
    ],
)
def test_a_headline_with_a_date_alone_is_known_when_the_day_has_ended(saved, text, known):
    assert [f"{headline.time:%d %H}" for headline in read_headlines(saved(text))] == known


def test_a_title_keeps_its_quotation_marks(saved):
    [headline] = read_headlines(saved('date,title\n2024-03-15,"""Sell now"", says ""the whale"""\n'))

    assert headline.title == '"Sell now", says "the whale"'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("when,what\n2024-03-15,Crash\n", "needs a header"),
        ("date,title\n2024-03-15,Crash\nsoon,Boom\n", "row 3: 'soon' is not a date"),
        ("date,title\n01/02/2024,Crash\n", "row 2: '01/02/2024'"),
        ("time,tz,title\n2024-03-15 07:00,UTC,Calm\n2024-03-15 08:00,EST,Crash\n", "row 3: .* beside the zone 'EST'"),
        ("Date,Time (EST),Title\n2024-03-15,07:00,Crash\n", "row 2: .* is in the zone of"),
        ('date,title\n2024-03-15,"Calm\n2024-03-19,Crash\n', "row 2: a quotation mark is not closed"),
        ("date,title,source\n2024-03-15,Up, then down,Wire\n", "row 2 has more cells"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_with_the_cause(saved, text, cause):
    with pytest.raises(UserError, match=cause):
        read_headlines(saved(text))


async def test_a_live_desk_reads_the_feeds_that_work_and_names_the_others(site, tmp_path):
    for name, text in {"good": FEED, "page": "<html>Log in</html>", "huge": " " * (MAX_BYTES + 1)}.items():
        (tmp_path / name).write_text(text)
    settings = NewsSettings(feeds=[f"{site}/{name}" for name in ("good", "page", "huge", "gone")])

    news = await gather_news(settings, NOW, live=True)

    assert news.headlines == (Headline(NOW.replace(hour=11), "Miners & funds buy", "127.0.0.1"),)
    causes = [problem.split(": ")[1] for problem in news.problems]
    assert causes == ["HTTP 404", "it is not an RSS or Atom feed", "it is over 5,000,000 bytes"]
    assert (await gather_news(settings, NOW, live=False)).headlines == ()


def test_real_feeds_and_a_real_archive_are_read_whole():
    folder = shared_data("news")

    for feed in (path.read_bytes() for path in folder.glob("*.xml")):
        assert len(parse(feed, "")) == feed.count(b"<item>")
    assert len(read_headlines(folder / "headlines.csv.gz")) == 9701

"""Detecting and naming the bots that declare themselves."""

import re

import polars as pl
import pytest
from crawlerdetect import CrawlerDetect
from crawleruseragents import CRAWLER_USER_AGENTS_DATA

from tests.sessions.synthetic_traffic import CHROME, FIREFOX, GOOGLEBOT
from webmine.core.classification.agent_patterns import PatternSet
from webmine.core.classification.agents import describe_agents
from webmine.core.classification.declared_bots import MAX_NAME_LENGTH, identify_bot

WEBKIT = "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; {})"
ANDROID = "Mozilla/5.0 (Linux; Android 15; {}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/149.0 Mobile Safari/537.36"
PIXEL = ANDROID.format("Pixel 8 Build/AP4A.250205.002; wv")
BOTS = [
    (GOOGLEBOT, "Googlebot", "search engine"),
    (WEBKIT.format("GPTBot/1.2; +https://openai.com/gptbot"), "GPTBot", "AI crawler"),
    (WEBKIT.format("Perplexity-User/1.0; +https://perplexity.ai/perplexity-user"), "Perplexity-User", "AI assistant"),
    (WEBKIT.format("Amzn-User/0.1"), "Amzn-User", "AI assistant"),
    (WEBKIT.format("Google-Agent") + " Chrome/149.0.0.0 Safari/537.36", "Google-Agent", "AI assistant"),
    (CHROME + "; Manus-User/1.0", "Manus-User", "AI assistant"),
    ("Mozilla/5.0 (compatible; AhrefsBot/7.0; +http://ahrefs.com/robot/)", "AhrefsBot", "SEO tool"),
    ("Mozilla/5.0+(compatible; UptimeRobot/2.0; http://www.uptimerobot.com/)", "UptimeRobot", "monitor"),
    ("TelegramBot (like TwitterBot)", "TelegramBot", "link preview"),
    ("Mozilla/5.0 zgrab/0.x", "zgrab", "scanner"),
    ("Feedly/1.0 (+http://www.feedly.com/fetcher.html; 3 subscribers)", "Feedly", "feed reader"),
    ("curl/8.5.0", "curl", "library"),
    ("fasthttp", "fasthttp", "library"),
    ("Java/17", "Java", "library"),
    # In no list
    (WEBKIT.format("Quokka/1.0"), "Quokka", "other"),
    (WEBKIT.format("Quokka-User/1.0"), "Quokka-User", "AI assistant"),
    ("Quokka/2 (+https://quokka.example/about)", "Quokka", "other"),
    (CHROME + " (+https://quokka.example/)", "quokka.example", "other"),
]
BROWSERS = [
    CHROME,
    FIREFOX,
    *map(ANDROID.format, ["CUBOT KingKong 5", "ViewSonic IFP7550", "Nitro-5"]),
    PIXEL + " [FB_IAB/FB4A;FBAV/530.0.0.40.70;IABMV/1;]",
    PIXEL + " MetaIAB Facebook",
    ANDROID.format("en-us; CPH2557 Build/AP3A.240617.008"),
    PIXEL + " [Pinterest/Android]",
    PIXEL + " Telegram-Android/12.0.1 (Google Pixel 8; Android 15; SDK 35; HIGH)",
    PIXEL + " SogouMobileBrowser/5.28.12",
    PIXEL + " YandexSearch/7.55",
    "Mozilla/5.0 (compatible; MSIE 10.0; Windows NT 6.1; Trident/6.0)",
    "Mozilla/4.0 (compatible; MSIE 7.0; Windows NT 5.1; Embedded Web Browser from: http://bsalsa.com/)",
    "Mozilla/5.0 (compatible; Konqueror/4.5; Linux) KHTML/4.5.5 (like Gecko)",
    "Amazon CloudFront",
    "",
    None,
]


def detect_bots(agents):
    return describe_agents(pl.Series(agents, dtype=pl.String))["declared"].to_list()


@pytest.mark.parametrize(("agent", "name", "category"), BOTS)
def test_a_bot_is_detected_and_named(agent, name, category):
    assert detect_bots([CHROME, agent]) == [False, True]
    assert identify_bot(agent) == (name, category)


def test_browsers_are_not_bots():
    assert [agent for agent, is_bot in zip(BROWSERS, detect_bots(BROWSERS), strict=True) if is_bot] == []
    assert detect_bots([]) == []


def test_the_examples_of_the_list_are_detected():
    """Examples that only an exclusion for browsers admits are few, and crawlerdetect admits them too."""
    agents = [agent for entry in CRAWLER_USER_AGENTS_DATA for agent in entry["instances"]]
    undetected_agents = [agent for agent, is_bot in zip(agents, detect_bots(agents), strict=True) if not is_bot]
    assert len(undetected_agents) < len(agents) / 100
    assert [agent for agent in undetected_agents if CrawlerDetect().isCrawler(agent)] == []


@pytest.mark.parametrize("agent", ["bot" * 5000, "compatible; " + "a 1" * 5000, "@", "<b>bot</b>", "=bot()", "\0"])
def test_any_agent_gets_a_short_plain_name(agent):
    assert re.fullmatch(rf"[\w(][\w .!()-]{{0,{MAX_NAME_LENGTH - 1}}}", identify_bot(agent).name)


def test_a_pattern_that_polars_rejects_still_works_and_an_invalid_one_is_ignored():
    patterns = ["plain", r"Yandex(?!Search)", r"(?<!cu)bot", r"(z)\1", "broken(", r"^curl\/\d", r"colou?(?=r)"]
    pattern_set = PatternSet.compile(patterns, ignore_case=True)
    bots, browsers = ["a PLAIN one", "yandex/1", "a bot", "zz", "curl/8", "color"], ["YandexSearch", "cubot", "broken("]
    assert pattern_set.match(pl.Series(bots + browsers)).to_list() == [True] * len(bots) + [False] * len(browsers)
    assert pattern_set.remove_matches(pl.Series(["curl/8 plain bot cubot"])).to_list() == ["   cubot"]

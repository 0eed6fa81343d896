"""Whatever the model answers, the structure is the source's. Other parsers are the judges."""

import json
import re
from functools import partial
from html.parser import HTMLParser
from itertools import groupby
from string import Template

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from domain.dialogue.draft import Answer
from domain.dialogue.limits import Limits
from domain.errors import Refusal
from domain.translation import parts
from domain.translation.documents import Document, Source

TEMPLATES = {"translate": Template("Into $language.")}
RENDERER = MarkdownIt("js-default", {"html": True})


def translate(text, format, model, output_tokens=4000):
    """As the router does it. Gives the translation, whether it is whole, and the prompts."""
    document, answers, most, asked = Document(Source(text, format)), {}, parts.MAX_PASSAGES, []
    limits = Limits(8000, output_tokens, lambda text: len(text.encode()))
    while part := parts.next_part(TEMPLATES, "de", document, answers, most, limits):
        asked.append(part.prompt.turns[1].content)
        answers |= (read := parts.read_answer(part.texts, Answer(model(asked[-1]), (), "stop")))
        most = parts.most_passages_after(len(part.texts), len(read), most)
        assert len(asked) < 2000
    return *document.translated(answers), asked


def renaming(text):
    """A model that changes every word of the generated documents, and nothing else."""
    return text.replace("cat", "Katze").replace("кот", "Kater")


def unchanged(text):
    """What must be kept has the word `keep` in it, and the model must never see that."""
    assert "keep" not in text
    return text


WORDS = st.sampled_from(
    [
        "cat",
        "кот",
        "a cat",
        "The cat sat.",
        "cat, cat!",
        "(cat)",
        "5 < 6",
        "R&D cat",
        "cat's",
        "猫 cat",
    ]
)
KEPT = st.sampled_from(
    [
        "https://a.example/keep_y?q=1",
        "@keep.li",
        "keep@a.example",
        "#keep",
        ":keep:",
        "{{ keep }}",
        "42",
    ]
)
TEXT = st.lists(WORDS | WORDS | KEPT, min_size=1, max_size=4).map(" ".join)


def spaced(items):
    return st.lists(items, min_size=1, max_size=4).map(" ".join)


def wrapped(inner, *forms):
    return st.tuples(st.sampled_from(forms), inner).map(lambda pair: pair[0].replace("…", pair[1]))


MD_INLINE = st.recursive(
    TEXT
    | st.sampled_from(
        [
            r"\*",
            "&lt;b&gt;",
            "`keep <b>`",
            "$keep^2$",
            "[^keep]",
            "<https://b.example>",
            "![i](i.png)",
            "[ref]",
            "<kbd>keep</kbd>",
        ]
    ),
    lambda inner: wrapped(
        spaced(inner),
        "**…**",
        "_…_",
        "~~…~~",
        '[…](/u "t")',
        "[…][ref]",
        "<u>…</u>",
        "…",
        "cat\ncat …",
    ),
    max_leaves=6,
)
ONE_LINE = MD_INLINE.map(lambda text: text.replace("\n", " "))


def nested(first, rest):
    return lambda text: first + text.replace("\n", "\n" + rest)


MD_BLOCKS = st.recursive(
    wrapped(MD_INLINE, "…", "…  \ncat", "…\\\nThe cat", "…\n===")
    | wrapped(ONE_LINE, "# …", "## 1. … ##", "- [ ] …", "| … | a\\|b |\n|---|--:|\n| `\\|` | cat |")
    | st.sampled_from(["```py\nkeep = 1\n```", "---", "<div>\n<p>cat <b>cat</b></p>\n</div>"]),
    lambda inner: (
        inner.map(nested("> ", "> "))
        | inner.map(nested("- ", "  "))
        | inner.map(nested("10. ", "    "))
        | st.lists(inner, min_size=2, max_size=3).map("\n\n".join)
    ),
    max_leaves=5,
)
MARKDOWN = MD_BLOCKS.map(lambda text: f"{text}\n\n[ref]: /r\n")

HTML = st.recursive(
    TEXT.map(lambda text: text.replace("&", "&amp;").replace("<", "&lt;"))
    | st.sampled_from(
        [
            *(
                "<br>",
                "<img src=i.png alt='a > b'>",
                "<code>keep <b>keep</b></code>",
                "<!-- <p> -->",
            ),
            *("<script>if (a<b) keep()</script>", "&nbsp;", "&lt;g1&gt;", "</i>", "<b>", "\n  "),
            '<span class="a mention">keep</span>',
            "<q translate=no>keep</q>",
        ]
    ),
    lambda inner: wrapped(
        spaced(inner), "<p>…</p>", "<B>…</B>", '<a href="/u?a=1&b=2">…</a>', "<ul><li>…</ul>", "…"
    ),
    max_leaves=10,
)

MARKS = st.sampled_from(
    [[{"type": "bold"}], [{"type": "link", "attrs": {"href": "/u"}}, {"type": "italic"}]]
)
NODES = (
    TEXT.map(lambda text: {"type": "text", "text": f" {text} "})
    | st.builds(lambda text, marks: {"type": "text", "text": text, "marks": marks}, TEXT, MARKS)
    | st.sampled_from(
        [
            {"type": "text", "text": "keep = y", "marks": [{"type": "code"}]},
            {"type": "mention", "attrs": {"id": "bob", "label": "Bob"}},
            {"type": "hardBreak"},
        ]
    )
)
MARKUP = st.recursive(
    st.lists(NODES, max_size=5).map(lambda nodes: {"type": "paragraph", "content": nodes})
    | st.just({"type": "codeBlock", "content": [{"type": "text", "text": "print(keep)"}]}),
    lambda inner: st.lists(inner, max_size=3).map(lambda each: {"type": "doc", "content": each}),
    max_leaves=5,
).map(partial(json.dumps, ensure_ascii=False))

PLAIN = st.lists(
    TEXT
    | st.sampled_from(
        ["\n", "\r\n\r\n", "\t", "\n- ", "`x`", "<p1>", "</g1>", "\n```\nkeep\n```\n"]
    ),
    max_size=10,
).map(" ".join)

DOCUMENTS = {"text": PLAIN, "markdown": MARKDOWN, "html": HTML, "markup": MARKUP}


class Reading(HTMLParser):
    """Tags and text. What is code counts as structure."""

    def __init__(self, html):
        super().__init__()
        self.items, self._in_code = [], 0
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attrs):
        self._in_code += tag in ("code", "script", "kbd")
        self.items.append((tag, attrs))

    def handle_endtag(self, tag):
        self._in_code -= tag in ("code", "script", "kbd")
        self.items.append((f"/{tag}",))

    def handle_comment(self, data):
        self.items.append((data,))

    def handle_data(self, data):
        self.items.append((data,) if self._in_code else data)


def nodes_of(node):
    if node["type"] != "text":
        yield node["type"], node.get("attrs")
        for child in node.get("content", ()):
            yield from [(child["text"],)] if node["type"] == "codeBlock" else nodes_of(child)
        yield ("end",)
    elif marks := node.get("marks"):
        assert node["text"]
        yield from [(marks,), (node["text"],) if marks == [{"type": "code"}] else node["text"], ()]
    else:
        assert node["text"]
        yield node["text"]


def meaning(text, format):
    """The text's structure, as tuples, among its words."""
    if format == "text":
        items = [
            (each,) if n % 2 else each
            for n, each in enumerate(re.split(r"(\r?\n|`x`|</?[a-zA-Z!][^<>]*>)", text))
        ]
    elif format == "markup":
        items = list(nodes_of(json.loads(text)))
    else:
        items = Reading(RENDERER.render(text) if format == "markdown" else text).items
    runs = groupby(items, lambda item: isinstance(item, str))
    merged = [" ".join("".join(run).split()) if is_text else tuple(run) for is_text, run in runs]
    return [
        each for run in merged for each in ([run] if isinstance(run, str) else run) if each != ""
    ]


def structure(text, format):
    """In any order, with the addresses and mentions among its words."""
    items = meaning(text, format)
    words = " ".join(each for each in items if isinstance(each, str))
    links = re.findall(
        r"(?:https://|www\.)[^\s<猫]*\w|[a-z]*@[a-z.]*[a-z]|(?<![a-z])#[a-z]+", words
    )
    return sorted(str(each) for each in items if not isinstance(each, str)), sorted(links)


@pytest.mark.parametrize("format", DOCUMENTS)
@pytest.mark.parametrize("model", [unchanged, renaming])
@given(data=st.data(), output_tokens=st.sampled_from([40, 4000]))
@settings(max_examples=60)
def test_a_faithful_model_gives_an_equivalent_document(format, model, data, output_tokens):
    source = data.draw(DOCUMENTS[format])
    translated, is_whole, _ = translate(source, format, model, output_tokens)
    assert (meaning(translated, format), is_whole) == (
        meaning(renaming(source) if model is renaming else source, format),
        True,
    )


MISCHIEF = st.sampled_from(
    [
        *("<script>alert(1)</script>", "<img src=x onerror=alert(1)>", "</p></div>", "<!--", "<b"),
        *("<scr<b>ipt>", "&lt;script&gt;", "<g7>", "</g1>", "<x1/>", "<x99/>", "<p1>", "</p2>"),
        *("**", "_", "`", "```", "~~~", "[x](javascript:alert(1))", "![", "]: /evil", "|", "\\"),
        *("\n\n# ", "\n- ", "\n1. ", "\n> ", "\n===\n", "\n    ", '"}]}', "\0", "\u2028"),
        *(" https://evil.example ", " @all ", " www.evil.example ", " word "),
    ]
)


@pytest.mark.parametrize("format", DOCUMENTS)
@given(
    data=st.data(), chance=st.randoms(use_true_random=False), added=st.lists(MISCHIEF, min_size=1)
)
@settings(max_examples=80)
def test_a_model_that_drops_and_adds_markup_leaves_the_structure_alone(format, data, chance, added):
    def mischievous(text):
        bits = [bit for bit in re.split(r"(<[^<>]*>| )", renaming(text)) if chance.random() > 0.05]
        for each in added[:4]:
            bits.insert(chance.randint(0, len(bits)), each)
        return "".join(bits)

    source = data.draw(DOCUMENTS[format])
    translated, _, _ = translate(source, format, mischievous)
    assert structure(translated, format) == structure(source, format)


@pytest.mark.parametrize(
    ("format", "source", "answer", "translated"),
    [
        # The language decides the order, and a link keeps its own words.
        (
            "markdown",
            "[Ann](/a) helps [Bob](/b)",
            "<g2>Боб</g2> и <g1>Аня</g1>",
            "[Боб](/b) и [Аня](/a)",
        ),
        (
            "markdown",
            "See [docs]\n\n[docs]: /d",
            "Siehe <g1>Doku</g1>",
            "Siehe [Doku][docs]\n\n[docs]: /d",
        ),
        ("markdown", "a **b** c", "x<g1> y </g1>z", "x **y** z"),
        ("markdown", "a _b_ c", "猫<g1>犬</g1>鳥", "&#29483;_犬_&#40165;"),
        ("markdown", "First", "1. Platz", "1\\. Platz"),
        ("markdown", "# First", "1. Platz", "# 1. Platz"),
        (
            "markdown",
            "\ufeff---\r\na: b\r\n---\r\n> One\r\n> two",
            "Eins<x1/>zwei",
            "\ufeff---\r\na: b\r\n---\r\n> Eins\r\n> zwei",
        ),
        (
            "html",
            "<p>A &amp; B</p>",
            "Here it is: <p1>C &amp; <i>D</i></p1> Enjoy!",
            "<p>C &amp; D</p>",
        ),
        ("markdown", "A[^1]\n\n[^1]: A", "Б<x1/>", "Б[^1]\n\n[^1]: Б"),
        (
            "markdown",
            "$$\n\\sum_i x\n$$\n\n:::tip\nHi\n:::",
            "Привет",
            "$$\n\\sum_i x\n$$\n\n:::tip\nПривет\n:::",
        ),
        (
            "markdown",
            "See https://a.example/__init__.py",
            "Siehe <x1/>",
            "Siehe https://a.example/__init__.py",
        ),
        ("markdown", "Try `a` `b`", "试<x1/><x2/>", "试`a` `b`"),
        ("markdown", "Made in\nLondon", "In<x1/>London", "In\nLondon"),
        (
            "html",
            "<p translate=no><p class=no-mention>Hi",
            "Hallo",
            "<p translate=no><p class=no-mention>Hallo",
        ),
        ("text", "Run ```git status``` now", "Jetzt <x1/>", "Jetzt ```git status```"),
        ("text", "請問@bob今天來嗎", "Kommt <x1/> heute?", "Kommt @bob heute?"),
        ("text", "See https://a.example/東京", "Siehe <x1/>", "Siehe https://a.example/東京"),
        ("text", "Hi", "Here is the translation:\n\nO`zbek niñ@s", "O’zbek niñ@s"),
        ("text", "Hi", "<p1>Hallo</p1>\nI kept the <p1> tags.", "Hallo"),
        ("text", "Ask @bob", "<x1/>by fragen", "@bob by fragen"),
        ("text", "  Hello\r\n", "Hallo\nWelt", "  Hallo Welt\r\n"),
    ],
)
def test_examples(format, source, answer, translated):
    assert translate(source, format, lambda _: answer)[:2] == (translated, True)


def test_where_a_tag_is_dropped_the_words_on_each_side_are_asked_for_apart():
    source = '<p>Read <a href="/p">the plan</a> today.</p>'
    translated, _, asked = translate(
        source, "html", lambda text: re.sub("</?g1>", "", text).upper()
    )
    assert translated == '<p>READ <a href="/p">THE PLAN</a> TODAY.</p>'
    assert asked[1:] == ["<p1>Read</p1>\n<p2>the plan</p2>\n<p3>today.</p3>"]


def test_a_model_that_cannot_keep_passages_apart_gets_them_one_at_a_time():
    source = "\n".join(f"Line {n}" for n in range(8))
    translated, _, asked = translate(
        source, "text", lambda text: re.sub("<.*?>|\n", "", text).upper()
    )
    assert translated == source.upper()
    assert [len(each.splitlines()) for each in asked] == [8, 4, 2] + [1] * 8


def test_an_answer_that_has_merged_passages_or_was_cut_off_in_one_is_not_trusted_for_them():
    texts = ["One", "Two", "Three"]
    assert parts.read_answer(texts, Answer("<p1>Eins Zwei</p1><p2>Drei</p2>", (), "stop")) == {}
    assert parts.read_answer(texts, Answer("<p1>Eins</p1><p2>Zw", (), "length")) == {"One": "Eins"}
    assert parts.read_answer(["One"], Answer("<p1>Ei", (), "length")) == {"One": None}


def test_markdown_that_could_not_mean_what_its_source_did_stays_and_is_reported():
    source = "*a* b *c*"
    assert translate(source, "markdown", lambda _: "<g1>x</g1><g2>y</g2>")[:2] == (source, False)


@pytest.mark.parametrize(
    "source",
    ["|a" * 256 + "\n" + "|-" * 256 + "\n" + "a\n" * 256, "a " + "[" * 40_000, "- " * 20 + "deep"],
    ids=["cells", "brackets", "depth"],
)
def test_markdown_that_would_take_too_much_is_refused(source):
    with pytest.raises(Refusal, match="at most"):
        Document(Source(source, "markdown"))

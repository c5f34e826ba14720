"""The page that --html writes, as Chromium shows it."""

import shlex

import numpy as np
import pytest
from support.browser import find_chromium, open_browser
from support.product import EXAMPLES, FIXTURES, buffers
from support.snapshot_format import Reader

POKE = """.version 8.0
.target sm_80
.address_size 64
.entry poke(.param .u64 p, .param .f32 amount) {
  .reg .b64 %a; .reg .f32 %v, %w;
  ld.param.u64 %a, [p]; ld.param.f32 %w, [amount];
  ld.f32 %v, [%a]; add.f32 %v, %v, %w; st.f32 [%a], %v;
}
"""
# The middle of the map's coloured pixels, in the canvas. Everything else on it is grey.
COLOURED_SPOT = """(() => {
  const {data, width} = node.getContext("2d").getImageData(0, 0, node.width, node.height);
  const spots = [];
  for (let i = 0; i < data.length; i += 4) {
    if (data[i + 3] === 255 && data[i] - data[i + 2] > 60) spots.push(i / 4);
  }
  const mean = (of) => spots.reduce((sum, spot) => sum + of(spot), 0) / spots.length;
  return spots.length && [mean((spot) => spot % width), mean((spot) => Math.floor(spot / width))];
})()"""


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("there is no Chromium")
    with open_browser() as chromium:
        yield chromium


@pytest.fixture
def visit(ptxstep, browser):
    def run_and_open(*words, status=1, **looks):
        ptxstep(*words, "--html", "page.html", status=status)
        browser.open(ptxstep.folder / "page.html", **looks)

    return run_and_open


def record_pokes(ptxstep, name, memory, *pokes):
    """Each poke is a launch that adds to one f32: its buffer, index and amount."""
    launches = [
        {"grid": 1, "block": 1, "args": [{"buffer": buffer, "offset": index}, {"f32": amount}]}
        for buffer, index, amount in pokes
    ]
    spec = {"source": ptxstep.write("poke.ptx", POKE), "buffers": memory, "launches": launches}
    ptxstep("run", ptxstep.write("spec.json", spec), "-o", name)


def ulps(a, b):
    def ordinals(values):
        bits = values.view(f"i{values.itemsize}")
        return (np.sign(bits) * (bits & np.iinfo(bits.dtype).max)).astype(object)

    return abs(ordinals(a) - ordinals(b))


def inspected(browser, card="body"):
    """The selected element's name, and its values."""
    return browser.each(f"{card} .inspector b")


@pytest.mark.heavy
def test_one_element_of_a_million_shows_and_zooms_down_to_its_values(ptxstep, browser, visit):
    rows, columns, pitch, row, column = 1000, 1100, 1003, 777, 345
    x = np.random.default_rng(0).standard_normal(pitch * columns, np.float32)
    index = column * pitch + row
    memory = {"x": {"file": ptxstep.write("x.npy", x), "view": f"f32[{rows}x{columns},ld={pitch}]"}}
    record_pokes(ptxstep, "a", memory, ("x", 0, 0), ("x", index, 0))
    record_pokes(ptxstep, "b", memory, ("x", 0, 0), ("x", index, 0.001))
    visit("diff", "a", "b")
    assert browser.text("#page > :first-child h1") == "differs 1 launch identical, 1 different"

    browser.enter("input", "5, 5")
    browser.press("Whole")
    assert browser.text(".caption").startswith("Rows 0–999, columns 0–1099. A cell shows the worst")
    while "Click to zoom in" in browser.text(".caption"):
        (spot,) = browser.each("canvas", COLOURED_SPOT)
        assert spot, "the difference has vanished from the map"
        browser.click("canvas", spot)
    name, *values = inspected(browser)
    expected = np.array([x[index], x[index] + np.float32(0.001)])
    assert name == f"x[{index}]"
    assert values == [str(value) for value in expected]
    assert f"row {row}, column {column}" in browser.text(".inspector")
    assert f"{ulps(expected[:1], expected[1:])[0]:,} ULP" in browser.text(".inspector")
    assert browser.text(f'td[data-index="{index + pitch}"]') == str(x[index + pitch])


def test_every_type_and_layout_agrees_with_numpy(ptxstep, browser, visit):
    random = np.random.default_rng(1)
    # For each buffer: its type, its view, a place to go to, and that place's index.
    cases = {
        "half": ("f2", "f16[packed-upper,n=15]", "3, 7", 7 * 8 // 2 + 3),
        "double": ("f8", "f64[packed-lower,n=15]", "9, 2", 15 + 14 + 7),
        "single": ("f4", "f32[10x9,pitch=12]", "4, 8", 4 * 12 + 8),
        "short": ("i2", "i16[40,inc=-3]", "33", 33),
        "long": ("u8", "u64", "119", 119),
        "complex": ("c8", "c64[csr,60x9,rowptr=p,colind=c]", "50, 8", 101),
    }
    shown = {"single": np.arange(120) % 12 < 9, "short": np.arange(120) % 3 == 0}
    sides = {}
    for side in "ab":
        memory = {
            "x": {"type": "f32", "values": [0]},
            "p": {"type": "i32", "values": list(range(0, 121, 2))},
            "c": {"type": "i32", "values": [1, 8] * 60},
        }
        for name, (kind, view, _, _) in cases.items():
            size = np.dtype(kind).itemsize
            # With one bit of every byte clear, no float is infinite or NaN.
            sides[side, name] = (random.integers(0, 256, 120 * size, "u1") & 0xBF).view(kind)
            memory[name] = {"file": ptxstep.write(f"{name}.npy", sides[side, name]), "view": view}
        source = "__global__ void k(" + ", ".join(["void*"] * len(memory)) + ") {}"
        ptxstep("run", ptxstep.spec(source, buffers=memory, args=buffers(*memory)), "-o", side)
    visit("diff", "a", "b")
    browser.each("details", "node.open = true")
    browser.settle()
    browser.settle()
    for name, (kind, _, place, index) in cases.items():
        card, a, b = f'[data-buffer="{name}"]', sides["a", name], sides["b", name]
        browser.enter(f"{card} input", place)
        element, *values = inspected(browser, card)
        assert element == f"{name}[{index}]"
        parsed = [np.dtype(kind).type(value.replace("i", "j")) for value in values]
        assert parsed == [a[index], b[index]], name

        if kind == "c8":
            distances = ulps(a.view("f4"), b.view("f4")).reshape(-1, 2).max(1)
        else:
            distances = ulps(a, b) if kind[0] == "f" else abs(a.astype(object) - b.astype(object))
        widths = [distance.bit_length() for distance in distances[shown.get(name, slice(None))]]
        expected = np.bincount(widths)[1:].tolist()
        assert browser.each(f"{card} .bar", "Number(node.dataset.count)") == expected, name


def test_what_is_left_out_is_counted_and_one_command_away(ptxstep, browser, visit):
    a = np.random.default_rng(2).uniform(1, 1.5, (200, 150))
    b = (a.view("i8") + np.where(np.arange(150) < 50, 2, 5)).view("f8")
    b[190, 140] = np.nan
    # Among so many buffers, the matrix gets too small a share of the page.
    names = [*"abc", "m", *"nopqrstuvwxyz"]
    source = "__global__ void k(" + ", ".join(["void*"] * len(names)) + ") {}"
    for side, values, other in ("a", a, 0), ("b", b, 9):
        memory = {name: {"type": "i32", "values": [other]} for name in names}
        memory["m"] = {"file": ptxstep.write("m.npy", values.ravel()), "view": "f64[200x150]"}
        ptxstep("run", ptxstep.spec(source, buffers=memory, args=buffers(*names)), "-o", side)
    card = '[data-buffer="m"]'

    def go_to(place):
        browser.click(f"{card} summary")
        browser.settle()
        browser.enter(f"{card} input", place)

    visit("diff", "a", "b", "--ulp", 2)
    go_to("190, 140")
    assert inspected(browser, card) == [f"m[{190 * 150 + 140}]", str(a[190, 140]), "nan"]
    assert browser.each(f"{card} .legend b") == ["10,000", "19,999", "1"]
    browser.enter(f"{card} input", "171, 11")
    assert browser.text(f"{card} td[aria-selected]") == "left out"
    assert "Hatched values were left out" in browser.text(f"{card} .caption")

    ptxstep(*shlex.split(browser.text(".left-out code"))[1:], status=1)
    browser.open(ptxstep.folder / "part.html")
    go_to(f"{171 - (200 - 128)}, 11")
    assert inspected(browser, card) == [f"m[{171 * 150 + 11}]", str(a[171, 11]), str(b[171, 11])]


def test_launches_come_in_order_with_the_errors_growth(ptxstep, browser, visit):
    amounts = [0] * 30 + [2.0**power for power in range(-20, 0)]
    memory = {"x": {"type": "f32", "values": [0]}}
    record_pokes(ptxstep, "a", memory, *[("x", 0, 0)] * len(amounts))
    record_pokes(ptxstep, "b", memory, *[("x", 0, amount) for amount in amounts])
    visit("diff", "a", "b")
    assert browser.each('.row[aria-selected="true"]', "node.dataset.launch") == ["30"]
    heights = -np.array(browser.each("circle", "Number(node.getAttribute('cy'))"))
    assert len(set(heights[:30])) == 1
    assert np.corrcoef(heights[30:], np.log(np.cumsum(amounts)[30:]))[0, 1] > 0.9999
    browser.click(".growth .target:last-of-type")
    assert browser.text(".launch h2") == "Launch 49 poke"
    assert inspected(browser) == ["x[0]", "0", str(np.float32(sum(amounts)))]


def test_a_finding_is_on_its_source_and_ptx_lines_in_either_theme(ptxstep, browser, visit):
    finding = ptxstep.finding("run", EXAMPLES / "reduce/reduce.json", "-o", "s")
    visit("replay", "s", "--check")
    source = (EXAMPLES / "reduce/reduce.cu").read_text().splitlines()
    ptx = ptxstep("show", "s", "--code", "ptx").stdout.splitlines()
    assert browser.each(".line.here code") == [source[8], ptx[finding["ptx_line"] - 1]]
    left, right = browser.each(".pane", "node.getBoundingClientRect().toJSON()")
    assert left["right"] < right["left"]
    assert left["top"] == right["top"]

    def brightness(part):
        return np.mean(
            browser.each("body", f"getComputedStyle(node).{part}.match(/\\d+/g).map(Number)")
        )

    assert brightness("backgroundColor") > 200 > 60 > brightness("color")
    browser.use_scheme("dark")
    assert brightness("color") > 200 > 60 > brightness("backgroundColor")
    browser.resize(380)
    browser.settle()
    assert browser.each("html", "node.scrollWidth <= innerWidth") == [True]


def test_step_shows_each_build_its_own_code(ptxstep, browser, visit):
    lines = {"a": "  *x = *x * 3;", "b": "  *x = *x + 7;"}
    for side, line in lines.items():
        source = f"__global__ void k(int* x) {{\n{line}\n}}"
        spec = ptxstep.spec(
            source, buffers={"x": {"type": "i32", "values": [5]}}, args=buffers("x")
        )
        ptxstep("run", spec, "-o", side)
    visit("step", "a", "b", "--device", "cpu")
    assert browser.each(".side") == ["a", "b"]
    assert browser.each(".source .here code") == list(lines.values())
    assert [line.split()[0] for line in browser.each(".ptx .here code")] == [
        "mul.lo.s32",
        "add.s32",
    ]
    assert inspected(browser) == ["x[0]", "15", "12"]


def test_a_fault_in_changed_code_is_shown_in_that_code(ptxstep, browser, visit):
    good, bad = (f"__global__ void k(int* x) {{ x[{index}] = 1; }}" for index in (0, 9))
    spec = ptxstep.spec(good, buffers={"x": {"type": "i32", "values": [5]}}, args=buffers("x"))
    ptxstep("run", spec, "-o", "s")
    visit("replay", "s", "--with", ptxstep.write("k.cu", bad))
    assert browser.each(".source .here code") == [bad]


def test_what_was_not_checked_comes_right_after_the_verdict(ptxstep, browser, visit):
    visit("replay", FIXTURES / "v1/no-ptx", status=2)
    (problem,) = ptxstep.json("replay", FIXTURES / "v1/no-ptx", status=2)["problems"]
    assert browser.text(".status") == "not checked"
    assert browser.each(".verdict + .problems li") == [problem]


def test_names_and_source_from_a_snapshot_stay_text(ptxstep, browser, visit):
    hostile = (
        "</script></title></pre></noscript><!--<img src=x onerror=document.body.remove()>'\"&lt;"
    )
    source = f"__global__ void k(int* x) {{ x[1] = 1; }}  // {hostile}"
    folder = "<img src=x>\x1b[2J"
    spec = ptxstep.spec(source, buffers={"x": {"type": "i32", "values": [5]}}, args=buffers("x"))
    ptxstep("run", spec, "-o", folder, status=1)
    forged = Reader(ptxstep.folder / folder)
    (launch,), (code,), (outcome,) = (
        forged.of_type(kind) for kind in ("launch", "code", "outcome")
    )
    launch["kernel"] = launch["buffers"][0]["name"] = outcome["fault"]["message"] = hostile
    code["source"]["main"]["name"] = outcome["fault"]["file"] = hostile
    forged.rewrite()
    visit("show", folder, status=0)
    for selector in ".launch h2 code", ".buffer h3", ".finding .message", ".source h4":
        assert browser.text(selector) == hostile
    assert browser.text(".source .here code") == source
    assert "<img src=x>\\x1b[2J" in browser.text(".typed")
    assert browser.each("img, script", "node.localName") == ["script", "script"]
    assert "<img" not in (ptxstep.folder / "page.html").read_text()
    assert browser.requests == [(ptxstep.folder / "page.html").as_uri()]
    # The policy would stop markup even if the page's own script tried to make some.
    attempt = "try { node.innerHTML = '<b></b>' } catch (error) { return error.name }"
    expression = f"((node) => {{ {attempt} }})(document.body)"
    assert browser.page.evaluate(expression) == "TypeError"


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["diff", FIXTURES / "v1/pipeline", FIXTURES / "v1/pipeline-mended"], 1),
        (["diff", FIXTURES / "v1/pointers", FIXTURES / "v1/pointers-shifted", "--json"], (0, 1)),
        (["show", FIXTURES / "v1/stpmv-run", "x", "--format", "csv"], 0),
    ],
)
def test_the_page_is_private_and_changes_nothing_else(ptxstep, words, status):
    plain, with_page = ptxstep(*words, status=status), ptxstep(*words, "--html", "p", status=status)
    assert (with_page.returncode, with_page.stdout) == (plain.returncode, plain.stdout)
    assert (ptxstep.folder / "p").stat().st_mode & 0o777 == 0o600
    assert (ptxstep.folder / "p").read_text().startswith("<!doctype html>")
    assert "--force replaces it" in ptxstep.error(*words, "--html", "p")


def test_a_page_that_cannot_be_written_is_refused_before_any_work(ptxstep):
    run = ["run", EXAMPLES / "stpmv/stpmv.json", "-o", "s", "--html"]
    ptxstep.write("notes", "mine")
    ptxstep.write("folder/file", "")
    assert "--force replaces it" in ptxstep.error(*run, "notes")
    assert "not an ordinary file" in ptxstep.error(*run, "folder", "--force")
    assert "No such file" in ptxstep.error(*run, "missing/page.html")
    assert "in or over s" in ptxstep.error(*run, "./s")
    assert "expected the name" in ptxstep.error(*run, "--json")
    assert "in or over notes" in ptxstep.error("show", "notes", "--html", "notes", "--force")
    snapshot = FIXTURES / "v1/stpmv"
    assert "--html" in ptxstep.error("show", snapshot, "--code", "ptx", "--html", "page.html")
    assert "no option --html" in ptxstep.error("sweep", snapshot, "--html", "page.html")
    assert sorted(path.name for path in ptxstep.folder.iterdir()) == ["folder", "notes"]
    assert (ptxstep.folder / "notes").read_text() == "mine"

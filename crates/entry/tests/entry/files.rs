//! Generates shared files in the formatting styles of users and programs.

use proptest::{
    prelude::*,
    sample::{select, subsequence},
};
use protocol::delta::{Slot, Syntax};

use crate::{File, new_item_slot, new_key_slot, new_region_slot};

/// The marker that identifies a comment, or a user's line in Markdown.
pub(crate) const COMMENT_MARKER: &str = "NOTE";

const VALUES: &[&str] =
    &["1", r#""a,\"}\n# //""#, "[1, [2], {}]", "{}", r#"{"z": true, "env": {"k k": "v"}}"#];
const REGION_TEXTS: &[&str] =
    &["", "one", "one\r\n\n  two\n", "<!-- providerctl:end a -->\n\\:::end-ai-stp"];

/// Returns the entries that a file in `syntax` may have, each with its possible values.
pub(crate) fn list_entries(syntax: Syntax) -> Vec<(Slot, Vec<&'static str>)> {
    if syntax == Syntax::Markdown {
        return ["a", "b", "c", "d"]
            .map(|name| (new_region_slot(name), REGION_TEXTS.to_vec()))
            .into();
    }
    let keys = ["s.a", "s.b", "s.c", "s.d", "top", "h.deep.er"]
        .map(|path| (new_key_slot(path), VALUES.to_vec()));
    let items =
        [("h.l", "1"), ("h.l", "2"), ("h.l", "3"), ("h.t", r#"{"x":1}"#), ("h.t", r#"{"x":2}"#)];
    keys.into_iter()
        .chain(items.map(|(list, value)| (new_item_slot(list, value), vec![value])))
        .collect()
}

pub(crate) fn arb_file() -> impl Strategy<Value = File> {
    let text = prop_oneof![
        2 => arb_json(Syntax::Json).prop_map(|text| (Syntax::Json, text)),
        3 => arb_json(Syntax::Jsonc).prop_map(|text| (Syntax::Jsonc, text)),
        4 => arb_toml().prop_map(|text| (Syntax::Toml, text)),
        1 => arb_markdown().prop_map(|text| (Syntax::Markdown, text)),
    ];
    (text, select(&["", "\u{feff}"][..]), select(&["\n", "\r\n"][..])).prop_map(
        |((syntax, text), bom, newline)| File {
            syntax,
            text: bom.to_owned() + &text.replace('\n', newline),
        },
    )
}

type Text = BoxedStrategy<String>;

fn arb_choice(texts: &'static [&'static str]) -> Text {
    select(texts).prop_map(str::to_owned).boxed()
}

fn concat(parts: impl Into<Vec<Text>>) -> Text {
    parts.into().prop_map(|parts| parts.concat()).boxed()
}

/// Generates a shuffled subset of `parts`.
fn arb_subset(parts: impl Into<Vec<Text>>) -> impl Strategy<Value = Vec<String>> {
    let parts: Vec<Text> = parts.into();
    parts.prop_flat_map(|parts| subsequence(parts.clone(), 0..=parts.len()).prop_shuffle())
}

/// Generates a subset of `members` in `brackets`, with `space` around each and one of `endings`.
fn arb_container(
    brackets: [&'static str; 2],
    members: &[Text],
    space: &Text,
    endings: &Text,
) -> Text {
    let spaced_members: Vec<Text> =
        members.iter().map(|member| concat([space, member, space].map(Text::clone))).collect();
    let join_members = move |(members, ending, space): (Vec<String>, String, String)| {
        let ending = if members.is_empty() { "" } else { &ending };
        [brackets[0], &members.join(","), ending, &space, brackets[1]].concat()
    };
    (arb_subset(spaced_members), endings.clone(), space.clone()).prop_map(join_members).boxed()
}

fn arb_literals(texts: &'static [&'static str]) -> Vec<Text> {
    texts.chunks(1).map(arb_choice).collect()
}

fn arb_json(syntax: Syntax) -> Text {
    let (space, endings) = match syntax {
        Syntax::Jsonc => (
            arb_choice(&[
                "",
                "",
                " ",
                "\n\t",
                " \n\n  ",
                " // NOTE, \"\n",
                "/* NOTE */",
                "\n/* NOTE\n*/ // NOTE\n ",
            ]),
            arb_choice(&["", ","]),
        ),
        _ => (arb_choice(&["", "", " ", "\n", "\n\t", " \n\n  "]), arb_choice(&[""])),
    };
    let arb_object = |members: &[Text]| arb_container(["{", "}"], members, &space, &endings);
    let arb_list = |items| arb_container(["[", "]"], &arb_literals(items), &space, &endings);
    let arb_pair = |key: &str, value: Text| {
        concat([Just(format!("\"{key}\"")).boxed(), arb_choice(&[":", ": ", " :\n"]), value])
    };
    let arb_value = || arb_choice(&["1.50", "{ \"z\" :[ ] }", "\"}\\\\\"", "null"]);
    let arb_foreign = || {
        arb_pair("user", arb_choice(&["123456789012345678901234567890", "\"\\ud83d\"", "[1e999]"]))
    };
    let servers = arb_object(&[
        arb_pair("a", arb_value()),
        arb_pair("b", arb_value()),
        arb_pair("c", arb_value()),
        arb_foreign(),
    ]);
    let hooks = arb_object(&[
        arb_pair("l", arb_list(&["1", "2", "9"])),
        arb_pair("t", arb_list(&["{ \"x\":1 }", "{}"])),
        arb_foreign(),
    ]);
    let root = arb_object(&[
        arb_pair("s", servers),
        arb_pair("h", hooks),
        arb_pair("top", arb_value()),
        arb_foreign(),
    ]);
    concat([space.clone(), prop_oneof![9 => root, 1 => arb_choice(&[""])].boxed(), space.clone()])
}

fn arb_toml() -> Text {
    let line_ending = arb_choice(&[
        "\n",
        "\n",
        "\n\n",
        "  \n\t",
        " # NOTE\n",
        "\n\n# NOTE, [x]\n",
        "\n# NOTE\n\n  # NOTE\n",
    ]);
    let arb_line = |text: Text| concat([text, line_ending.clone()]);
    let arb_lines = |texts: &[Text]| {
        arb_subset(texts.iter().cloned().map(arb_line).collect::<Vec<_>>())
            .prop_map(|lines| lines.concat())
            .boxed()
    };
    let arb_section =
        |header, keys: &[Text]| concat([arb_line(arb_choice(header)), arb_lines(keys)]);
    let space = arb_choice(&["", " ", "\n  ", " # NOTE\n"]);
    let endings = arb_choice(&["", ","]);
    let arb_pair = |prefix, brackets, members| {
        concat([
            arb_choice(prefix),
            arb_container(brackets, &arb_literals(members), &space, &endings),
        ])
    };
    let arb_list = |prefix| arb_pair(prefix, ["[", "]"], &["1", "0x2", "'mine'"]);
    let keys = arb_literals(&["x = '''\n[s.d]\n'''", "y=1979-05-27"]);
    let other_sections = [
        arb_section(&["[s.b]", "[ s . 'b' ]"], &keys),
        arb_section(&["[s.b.env]"], &keys),
        arb_section(&["[s.user]"], &keys),
        arb_section(&["[other]"], &keys),
        arb_section(&["[[h.t]]"], &keys),
        concat([arb_line(arb_choice(&["[[h.t]]"])), arb_line(arb_choice(&["x = 1"]))]),
        arb_section(
            &["[h]"],
            &[arb_list(&["l = "]), arb_choice(&["deep.x = 1", "deep.er = 1", "deep = {}"])],
        ),
    ];
    let headerless_section =
        arb_section(&["[s]"], &arb_literals(&["a.x = 1", "c = { x = 1 }", "a.y = 2", "mine = 0"]));
    let with_headers = arb_subset([&other_sections[..], &[headerless_section]].concat())
        .prop_map(|sections| sections.concat())
        .boxed();
    let top_level_keys = arb_literals(&["top = 0", "model = 'x'"]);
    let inline_members = [
        arb_pair(&["s = "], ["{", "}"], &["a.x = 1", "b = {}", "a.y = 2", "mine = 0"]),
        arb_list(&["h.l = "]),
    ];
    let dotted_keys = arb_literals(&["s.a.x = 1", "s.c = 2", "s.a.y = 2", "h.t = [{ x = 1 }]"]);
    let body = prop_oneof![
        4 => concat([arb_lines(&top_level_keys), with_headers]),
        2 => concat([arb_lines(&[&top_level_keys[..], &inline_members].concat()), other_sections[3].clone()]),
        2 => concat([arb_lines(&[top_level_keys.clone(), dotted_keys].concat()), other_sections[0].clone()]),
        1 => arb_lines(&top_level_keys),
    ];
    arb_unterminated(concat([arb_choice(&["", "", " \n", "# NOTE\n", "# NOTE\n\n"]), body.boxed()]))
}

fn arb_markdown() -> Text {
    let blocks = arb_literals(&[
        "<!-- providerctl:begin a -->\n\nold\n<!-- providerctl:end a -->",
        "<!-- providerctl:begin b -->\n<!-- providerctl:end b -->  ",
        "# NOTE, one",
        "    NOTE  \n- NOTE",
    ]);
    let blocks: Vec<Text> = blocks
        .into_iter()
        .map(|block| concat([block, arb_choice(&["\n", "\n\n", "\n \n\n"])]))
        .collect();
    arb_unterminated(concat([
        arb_choice(&["", "\n", "\t\n"]),
        arb_subset(blocks).prop_map(|blocks| blocks.concat()).boxed(),
    ]))
}

fn arb_unterminated(text: Text) -> Text {
    (text, any::<bool>())
        .prop_map(|(text, should_trim)| if should_trim { text.trim_end().to_owned() } else { text })
        .boxed()
}

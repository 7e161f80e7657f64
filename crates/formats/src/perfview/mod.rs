//! PerfView's saved stacks: `.perfView.xml`, and the `.perfView.json` that it also reads.

mod json;
mod links;
mod read;
mod window;
mod write;

use std::borrow::Cow;

use perfbridge_trace::terminal::printable;

pub(crate) use self::json::read as read_json;
pub(crate) use self::read::read as read_xml;
pub(crate) use self::write::write;

/// `text` without the characters that XML forbids even when they are escaped. Markup is left for the caller.
pub(crate) fn xml_text(text: &str) -> Cow<'_, str> {
    const FORBIDDEN: [char; 2] = ['\u{fffe}', '\u{ffff}'];
    let text = printable(text);
    if text.contains(FORBIDDEN) { text.replace(FORBIDDEN, "\u{fffd}").into() } else { text }
}

/// `text` as the content of an element or an attribute.
fn escaped(text: &str) -> String {
    quick_xml::escape::escape(xml_text(text)).into_owned()
}

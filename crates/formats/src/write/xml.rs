//! Text from a capture, within XML.

use std::borrow::Cow;

use perfbridge_trace::terminal::printable;

/// `text` without the characters that XML forbids even when they are escaped. Markup is left for the caller.
pub(crate) fn xml_text(text: &str) -> Cow<'_, str> {
    const FORBIDDEN: [char; 2] = ['\u{fffe}', '\u{ffff}'];
    let text = printable(text);
    if text.contains(FORBIDDEN) { text.replace(FORBIDDEN, "\u{fffd}").into() } else { text }
}

/// `text` as the content of an element or an attribute.
pub(crate) fn escaped(text: &str) -> String {
    quick_xml::escape::escape(xml_text(text)).into_owned()
}

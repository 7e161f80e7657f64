//! What a reader warns of.

use perfbridge_trace::Trace;

/// The note for a file that ends too early.
pub const CUT_SHORT: &str = "The file is cut short. What it holds was read; copy it again for the rest.";

/// Adds a note to the first capture, unless it is there.
pub(crate) fn note(trace: &mut Trace, text: &str) {
    let notes = trace.captures.rows_mut().first_mut().map(|capture| &mut capture.notes);
    if let Some(notes) = notes.filter(|notes| notes.iter().all(|note| note != text)) {
        notes.push(text.to_owned());
    }
}

/// `trace`, which came from a text, with a note if that was saved in an encoding that it does not declare.
pub(crate) fn noting_encoding(mut trace: Trace) -> Trace {
    if trace.texts.rows().iter().any(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
        note(
            &mut trace,
            "In some names, \u{fffd} stands for bytes that are not UTF-8. Save the file as UTF-8 to keep them.",
        );
    }
    trace
}

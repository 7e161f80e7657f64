//! Tables in terminals and spreadsheets.

use perfbridge_analysis::table::{Cell, Heading, Table, shorten};
use unicode_width::UnicodeWidthStr;

const LONG: &str = "Shop!Shop.計算.Orders.Total(int32,class System.String,class System.Collections.IList)";

fn text(width: Option<usize>) -> String {
    let mut table =
        Table::new([Heading::number("Cost"), Heading::text("When").optional(0), Heading::flexible("Name")]);
    table.push([Cell::Number(1234567.89, 1), "0123456789".into(), LONG.into()]);
    table.push([Cell::Signed(2.0, 0), "".into(), "a\u{1b}[2J".into()]);
    let mut text = Vec::new();
    table.write_text(&mut text, width).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn without_a_width_names_are_whole_and_inert() {
    let expected = format!(
        "       Cost  When        Name\n1,234,567.9  0123456789  {LONG}\n         +2              a\\u{{1b}}[2J\n"
    );
    assert_eq!(text(None), expected);
}

#[test]
fn a_table_fits_any_usual_terminal() {
    for width in 30..130 {
        assert!(text(Some(width)).lines().all(|line| line.width() <= width), "{width}");
    }
    assert!(text(Some(100)).contains("When") && !text(Some(50)).contains("When"));
}

#[test]
fn parameters_are_shortened_before_the_method() {
    assert_eq!(shorten(LONG, 40), "Shop!Shop.計算.Orders.Total(int32…IList)");
    assert_eq!(shorten(LONG, 22), "Shop!Shop…ers.Total(…)");
}

#[test]
fn no_text_in_csv_is_a_formula() {
    let mut table = Table::new([Heading::text("name"), Heading::number("cost")]);
    for name in ["=1+1", "+cmd", "-[NSObject init]", " @SUM(A1,B1)", "-1.5"] {
        table.push([name.into(), Cell::Signed(-0.125, 1)]);
    }
    let mut csv = Vec::new();
    table.write_csv(&mut csv).unwrap();
    let expected = "name,cost\n'=1+1,-0.125\n'+cmd,-0.125\n'-[NSObject init],-0.125\n\"' @SUM(A1,B1)\",-0.125\n-1.5,-0.125\n";
    assert_eq!(String::from_utf8(csv).unwrap(), expected);
}

//! `viewer_speed CONVERTER CAPTURE` prints the tables of `scripts/bench/viewer.sh`.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::process::{Command, Stdio};

use perfbridge_testkit::{Browser, Running};

const RUNS: usize = 7;

/// Sets `repainted`, the milliseconds from the next `change` or `pointerup` to the frame that shows its result.
const WATCH: &str = "void (globalThis.repainted = new Promise((done) => {
    let start;
    const watching = { capture: true, once: true };
    for (const name of ['change', 'pointerup']) addEventListener(name, () => (start = performance.now()), watching);
    new MutationObserver((_, observer) => {
        if (document.body.ariaBusy === 'true') return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
    }).observe(document.body, { attributeFilter: ['aria-busy'] });
}))";

/// The converter's own time for the page's settings and first rows, while the browser rests.
const ANALYSIS: &str = "(async () => {
    const [{ post }, { settingsOf, state }] = [await import('./core/api.js'), await import('./core/state.js')];
    const rows = { topic: 'rows', table: { kind: 'names', find: '' }, order: { column: 'exclusive', reversed: false }, start: 0 };
    // The converter remembers its last analysis, so another comes first.
    await post({ ...rows, settings: { to: 0 } });
    const { headers } = await post({ ...rows, settings: settingsOf(state) });
    return Number(headers.get('server-timing').split('=')[1]);
})()";

/// Three rows in each frame is a brisk turn of the wheel.
const SCROLL: &str = "(async () => {
    const grid = document.querySelector('.grid');
    const [gaps, frame] = [[], () => new Promise(requestAnimationFrame)];
    let [last, most, blank] = [await frame(), 0, 0];
    for (const end = last + 15000; last < end; ) {
        grid.scrollTop += 66;
        const now = await frame();
        gaps.push(now - last);
        last = now;
        most = Math.max(most, grid.querySelectorAll('.row').length);
        const lowest = Math.floor((grid.scrollTop + grid.clientHeight) / 22);
        if (!grid.querySelector(`[aria-rowindex='${lowest}']`)) blank++;
    }
    gaps.sort((a, b) => a - b);
    const percentiles = [0.5, 0.95].map((share) => gaps[Math.floor(gaps.length * share)].toFixed(1));
    return [grid.ariaRowCount - 1, most, ...percentiles, `${blank} of ${gaps.length}`].join(' | ');
})()";

fn main() {
    let [converter, capture] = [1, 2].map(|position| std::env::args().nth(position).unwrap());
    let viewer =
        Running::start(Command::new(converter).args(["view", "--no-open", &capture]).stderr(Stdio::null()));
    let url = viewer.line();
    let mut browser = Browser::start().unwrap();

    println!("| Step | Analysis alone, ms | Until repainted, ms | Ratio |\n|---|--:|--:|--:|");
    for group in ["modules", "just-my-code", "{%}!=>$1"] {
        time(&mut browser, &url, &format!("Group by `{group}`"), |browser| {
            browser.type_into("input[name=group]", group);
            browser.evaluate(WATCH);
            browser.press("Enter");
        });
    }
    for (part, to) in [("half", 0.7), ("a tenth", 0.3)] {
        time(&mut browser, &url, &format!("Select {part} of the time"), |browser| {
            browser.evaluate(WATCH);
            browser.drag(".lane.total .plot", 0.2, to);
        });
    }

    load(&mut browser, &url);
    println!(
        "\n| Rows scrolled in | Most rows drawn | Median frame, ms | 95th percentile, ms | Frames with a row missing |"
    );
    println!("|--:|--:|--:|--:|--:|\n| {} |", browser.evaluate(SCROLL).as_str().unwrap());
}

fn load(browser: &mut Browser, url: &str) {
    browser.open(url);
    browser.wait_for("document.body?.ariaBusy === 'false'");
}

/// Prints the medians for `step`, taken each time on a page that has just opened.
fn time(browser: &mut Browser, url: &str, title: &str, step: impl Fn(&mut Browser)) {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..RUNS {
        load(browser, url);
        step(browser);
        for (times, expression) in times.iter_mut().zip(["repainted", ANALYSIS]) {
            times.push(browser.evaluate(expression).as_f64().unwrap());
        }
    }
    let [repainted, analysis] =
        times.map(|mut times| *times.select_nth_unstable_by(RUNS / 2, f64::total_cmp).1);
    println!("| {title} | {analysis:.0} | {repainted:.0} | {:.2} |", repainted / analysis);
}

//! What fails a pipeline, and what only may be noise.

use perfbridge_analysis::{Figure, Layout, PerRequest, Profile, Query, Subject, Verdict};
use perfbridge_trace::{Context, Guid, Process, Span, SpanKind, Trace};

use crate::traces::{add, diff, grouped, inclusive, options, summed, trace};

fn judge(figure: Figure, baselines: &[Trace], input: &Trace, limit: f64) -> Verdict {
    let subjects =
        Vec::from_iter(baselines.iter().map(|baseline| Subject::compare(baseline, input, None).unwrap()));
    let profiles = subjects.iter().map(|subject| Profile::new(subject, &Query::default()).unwrap());
    figure.judge(&Vec::from_iter(profiles), limit)
}

#[track_caller]
fn expect(verdict: Verdict, start: &str, part: &str) {
    let text = format!("{verdict:?}");
    assert!(text.starts_with(start) && text.contains(part), "{text}");
}

fn run(hot: u32, rest: u32) -> Trace {
    summed(&[format!("0 {hot} hot"), format!("0 {rest} rest")])
}

#[test]
fn growth_fails_only_past_the_limit_and_past_sampling_error() {
    expect(judge(Figure::Total, &[run(5000, 5000)], &run(6000, 5000), 5.0), "Failed", "grew by 10.00%");
    expect(judge(Figure::Total, &[run(5000, 5000)], &run(6000, 5000), 10.0), "Passed", "");
    expect(
        judge(Figure::Total, &[run(50, 50)], &run(60, 50), 5.0),
        "Undecided",
        "Record 9 times as many samples",
    );
    expect(judge(Figure::Total, &[run(50, 50)], &run(50, 50), 5.0), "Undecided", "within sampling error");
    expect(
        judge(Figure::Shares, &[run(5000, 5000)], &run(6000, 4000), 5.0),
        "Failed",
        "hot grew by 10.00 points",
    );
}

#[test]
fn the_margin_widens_with_the_number_of_rows() {
    // 2.3 standard deviations: enough for one row, and not for the largest of ten.
    let of = |first: u32, others: u32| {
        let rest = (0..others).map(|row| format!("0 {} row{row}", (2000 - first) / others));
        summed(&Vec::from_iter(rest.chain([format!("0 {first} first")])))
    };
    expect(judge(Figure::Shares, &[of(200, 1)], &of(246, 1), 2.0), "Failed", "first");
    expect(judge(Figure::Shares, &[of(200, 9)], &of(246, 9), 2.0), "Undecided", "first");
}

#[test]
fn several_baselines_give_the_noise_between_runs() {
    let input = run(62_000, 50_000);
    expect(
        judge(Figure::Total, &[49_900, 50_000, 50_100].map(|hot| run(hot, 50_000)), &input, 5.0),
        "Failed",
        "12.00%",
    );
    let noisy = [42_000, 50_000, 58_000].map(|hot| run(hot, 50_000));
    expect(judge(Figure::Total, &noisy, &input, 5.0), "Undecided", "the baselines differ");
}

#[test]
fn background_compilation_moves_no_total() {
    let [baseline, input] = [(1000, 900), (1500, 0)].map(|(work, compiling)| {
        let mut trace = trace(&Vec::from_iter((0..work).map(|_| "0 1 work")));
        add(
            &mut trace,
            Process::new(Trace::only_capture(), None, ""),
            None,
            &vec!["0 1 libclrjit.so!?"; compiling],
        );
        trace.threads.rows_mut()[1].name = Some(".NET Tiered Com".into());
        trace
    });
    let summary = diff(&baseline, &input, &options(&Query::default(), Layout::ByName)).baseline.unwrap();
    assert!(summary.cautions[0].contains("still warming up") && summary.notes[0].contains("apart: 900 ms"));
    expect(judge(Figure::Total, &[baseline], &input, 10.0), "Failed", "grew by 50.00%");
}

/// Eight periods, in each of which `work` gives the samples of some stacks. They take turns a hundred times.
fn timed(work: impl Fn(u32) -> Vec<(&'static str, u32)>) -> Trace {
    let stacks = (0..800)
        .flat_map(|turn| work(turn / 100))
        .flat_map(|(stack, samples)| vec![stack; samples as usize / 100]);
    trace(&Vec::from_iter(stacks.enumerate().map(|(time, stack)| format!("{time} 1 {stack}"))))
}

#[test]
fn a_machine_that_slows_only_some_code_neither_fails_the_gate_nor_hides_a_regression() {
    // Noise comes and goes within a run, and slows `sort` and `copy` alone.
    let run = |price: u32, noise: u32| {
        timed(|period| {
            let slowed = 300 + noise * (period / 2 % 2);
            vec![("price", price), ("tax", 200), ("fee", 200), ("sort", slowed), ("copy", slowed)]
        })
    };
    expect(
        judge(Figure::Shares, &[run(500, 600)], &run(500, 100), 2.0),
        "Undecided",
        "other code grew with it",
    );
    expect(
        judge(Figure::Shares, &[run(500, 100)], &run(500, 600), 2.0),
        "Undecided",
        "other code grew with it",
    );
    expect(judge(Figure::Shares, &[run(500, 100)], &run(600, 600), 2.0), "Failed", "share of price grew");
}

/// 16,000 samples, each drawn at random by these weights.
fn drawn(seed: u64, weights: &[(&str, u64)]) -> Trace {
    let (mut state, total) = (seed, weights.iter().map(|it| it.1).sum::<u64>());
    let urn = Vec::from_iter(weights.iter().flat_map(|&(name, weight)| vec![name; weight as usize]));
    trace(&Vec::from_iter((0..16_000).map(|time| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        format!("{time} 1 {}", urn[((state >> 33) % total) as usize])
    })))
}

#[test]
fn two_methods_that_grow_together_fail_on_a_quiet_machine() {
    let run = |seed, grown| drawn(seed, &[("parse", grown), ("copy", grown), ("rest", 60)]);
    for seed in 0..5 {
        expect(judge(Figure::Shares, &[run(seed, 20)], &run(seed + 100, 40), 5.0), "Failed", "");
    }
    // Without times, nothing shows that the machine was noisy.
    let run = |grown| summed(&[format!("0 {grown} parse"), format!("0 {grown} copy"), "0 6000 rest".into()]);
    expect(judge(Figure::Shares, &[run(2000)], &run(20_000), 5.0), "Failed", "");
}

#[test]
fn one_method_that_got_faster_fails_no_other() {
    let run = |seed, faster| drawn(seed, &[("hot", 30), ("faster", faster), ("a", 25), ("b", 30)]);
    for seed in 0..5 {
        expect(judge(Figure::Shares, &[run(seed, 15)], &run(seed + 100, 8), 5.0), "Passed", "");
    }
}

#[test]
fn less_spinning_excuses_no_growth_and_a_baseline_without_weight_proves_none() {
    let run = |work, spin| summed(&[format!("0 {work} work"), format!("0 {spin} libc.so.6!sched_yield")]);
    expect(judge(Figure::Total, &[run(7000, 3000)], &run(12_000, 100), 10.0), "Failed", "21.00%");
    expect(judge(Figure::Shares, &[trace(&["0 0 work"])], &run(6000, 4000), 10.0), "Undecided", "");
}

#[test]
fn warming_up_and_spinning_fail_no_gate_with_one_baseline() {
    let run = |stack: &'static str, samples: u32, compiling: usize| {
        let mut trace = timed(|_| vec![("work", 700), (stack, samples)]);
        add(&mut trace, Process::new(Trace::only_capture(), None, ""), None, &vec!["0 1 jit"; compiling]);
        trace.threads.rows_mut()[1].name = Some(".NET Tiered Com".into());
        trace
    };
    for figure in [Figure::Total, Figure::Shares] {
        let growing = |stack, samples, compiling| {
            judge(figure, &[run(stack, 100, compiling)], &run(stack, samples, compiling), 5.0)
        };
        let (helper, spin) =
            ("work > libcoreclr.so!?", "libc.so.6!sched_yield > kernel.kallsyms!do_syscall_64");
        expect(growing(helper, 300, 1000), "Undecided", "warming up");
        expect(growing(spin, 300, 0), "Undecided", "waiting for a CPU");
        expect(growing(helper, 300, 0), "Failed", "");
        expect(growing("work > Clr.Tools!Clr.Tools.Parser.Parse()", 300, 1000), "Failed", "");
        expect(growing(helper, 1000, 1000), "Failed", "");
    }
}

/// Each route's requests, and the samples that each of those takes.
fn served(routes: &[(&str, u64, usize)]) -> Trace {
    let mut trace = trace(&["0 1 idle"]);
    for &(route, requests, samples) in routes {
        let name = Some(trace.texts.intern_ref(route));
        for _ in 0..requests {
            let request = trace.spans.push(Span { name, ..Span::new(SpanKind::Request, 0.into(), 0, 1) });
            let task =
                trace.spans.push(Span { parent: Some(request), ..Span::new(SpanKind::Task, 0.into(), 0, 1) });
            let mut sample = trace.views[0].samples[0];
            sample.context = Some(trace.contexts.intern(Context { span: Some(task), labels: Vec::new() }));
            trace.views[0].samples.extend(vec![sample; samples]);
        }
    }
    trace
}

#[test]
fn a_request_s_cost_is_compared_whatever_the_load() {
    let baseline = served(&[("GET /a", 400, 4), ("GET /b", 100, 2)]);
    let input = served(&[("GET /a", 100, 4), ("GET /b", 300, 3), ("GET /new", 5, 1)]);
    let subject = Subject::compare(&baseline, &input, None).unwrap();
    let routes = PerRequest::new(&Profile::new(&subject, &Query::default()).unwrap()).unwrap().routes;
    let changes = Vec::from_iter(routes.iter().map(|it| (&*it.route, it.change_percent, it.within_error)));
    assert_eq!(
        changes,
        [("GET /b", Some(50.0), false), ("GET /new", None, true), ("GET /a", Some(0.0), true)]
    );
    expect(judge(Figure::PerRequest, &[baseline], &input, 20.0), "Failed", "GET /b grew by 50.00%");
}

#[test]
fn a_lambda_s_number_is_its_identity_only_within_one_build() {
    let handlers = |first: u32, build: u8| {
        let lambda =
            |number, parameters| format!("Shop!Program+<>c.<Main>b__0_{}({parameters})", first + number);
        let mut trace = trace(&[
            format!("0 10 {}", lambda(0, "")),
            format!("0 30 {}", lambda(1, "")),
            format!("0 5 {}", lambda(2, "int32")),
        ]);
        trace.modules.rows_mut().iter_mut().for_each(|module| module.identity.mvid = Some(Guid([build; 16])));
        trace
    };
    let shifted = diff(&handlers(0, 1), &handlers(1, 2), &options(&Query::default(), Layout::ByName));
    assert_eq!(
        inclusive(&shifted),
        [("Shop!Program+<>c.<Main>b__*()", 0.0), ("Shop!Program+<>c.<Main>b__*(int32)", 0.0)]
    );
    let same_build = diff(&handlers(0, 1), &handlers(0, 1), &options(&grouped("async"), Layout::ByName));
    assert_eq!(
        inclusive(&same_build),
        ["#0", "#1", "#2"]
            .map(|it| format!("Shop!Program.Main.lambda{it}"))
            .each_ref()
            .map(|it| (&**it, 0.0))
    );
}

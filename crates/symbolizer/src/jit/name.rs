//! Splits the names that runtimes give their code into a module, a function and a tier.

use perfbridge_trace::Tier;

use super::il_syntax;

/// A name from a perf map or a jitdump.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ParsedName {
    /// The assembly; or `node`, `java` or `python`; or `None` for text of no known form, which stays as it is.
    pub module: Option<String>,
    /// The text after the `!`, which is the same at every tier.
    pub function: String,
    /// How a .NET method was compiled.
    pub tier: Option<Tier>,
    /// It is a .NET method, and `module` its assembly.
    pub is_managed: bool,
    /// It is one of .NET's stubs, which belong to no method.
    pub is_stub: bool,
}

/// Reads a name such as `int32 [W] P::Leaf(int32)[OptimizedTier1]`, which gives `W` and `P.Leaf(int32)`.
pub fn parse_name(text: &str) -> ParsedName {
    let stand_in = |module: &str, function: Option<String>| {
        Some(ParsedName { module: Some(module.to_owned()), function: function?, ..ParsedName::default() })
    };
    (stand_in("node", node(text)))
        .or_else(|| stand_in("python", python(text)))
        .or_else(|| dotnet(text))
        .or_else(|| stand_in("java", java(text)))
        .unwrap_or_else(|| ParsedName {
            function: text.to_owned(),
            is_stub: is_stub(text),
            ..ParsedName::default()
        })
}

/// `stub<12> Function<Kind>`, or from .NET 10 on `stub Function<Kind>`.
fn is_stub(text: &str) -> bool {
    (text.starts_with("stub<") || text.starts_with("stub ")) && text.ends_with('>')
}

fn dotnet(text: &str) -> Option<ParsedName> {
    // The result's type may name an assembly too, but with no space after the bracket.
    let (result_and_module, method) =
        text.match_indices("] ").map(|(end, _)| (&text[..end], &text[end + 2..])).find(|(before, _)| {
            before
                .rfind(['[', ']'])
                .is_some_and(|open| before[..=open].ends_with(" [") && open + 1 < before.len())
        })?;
    let (_, module) = result_and_module.rsplit_once('[')?;
    let (method, tier) = match method.strip_suffix(']').and_then(|method| method.rsplit_once('[')) {
        // On Linux, what the runtime calls PreJIT is ReadyToRun.
        Some((method, "PreJIT")) => (method, Some(Tier::ReadyToRun)),
        Some((method, tier)) => (method, Tier::from_name(tier)),
        None => (method, None),
    };
    let (name, parameters) = split_parameters(method)?;
    let parameters = il_syntax::respell_parameters(parameters).unwrap_or_else(|| parameters.to_owned());
    let mut function = format!("{}{parameters}", name.replacen("::", ".", 1));
    forget_type_addresses(&mut function);
    Some(ParsedName { module: Some(module.to_owned()), function, tier, is_managed: true, is_stub: false })
}

/// Replaces each `pMT: 0x7f2a0f6bb8f8` with `?`. That is how a dynamic method's signature names a type, and the
/// address would give the method another name in every run.
pub fn forget_type_addresses(name: &mut String) {
    const MARK: &str = "pMT: ";
    let mut from = 0;
    let mut kept = String::new();
    while let Some(offset) = name[from..].find(MARK) {
        kept.extend([&name[from..from + offset], "?"]);
        let address = &name[from + offset + MARK.len()..];
        let digits = address.strip_prefix("0x").unwrap_or(address);
        from = name.len() - digits.trim_start_matches(|c: char| c.is_ascii_hexdigit()).len();
    }
    name.replace_range(..from, &kept);
}

/// Splits before the parenthesis that the last one closes.
fn split_parameters(method: &str) -> Option<(&str, &str)> {
    let mut depth = 1usize;
    let open = method.strip_suffix(')')?.bytes().rposition(|byte| {
        depth = depth + usize::from(byte == b')') - usize::from(byte == b'(');
        depth == 0
    })?;
    Some(method.split_at(open))
}

/// `JS:*total /app/shop.js:3:15`, where the sign tells the tier.
fn node(text: &str) -> Option<String> {
    let (kind, name) = text.split_once(':').filter(|(_, name)| !name.starts_with(':'))?;
    match kind {
        "JS" | "LazyCompile" | "Function" | "InterpretedFunction" | "Script" | "Eval" => {
            let name = name.strip_prefix(['*', '~', '^', '+']).unwrap_or(name);
            let name = name.strip_prefix('\'').unwrap_or(name);
            Some(if name.starts_with(' ') { format!("(anonymous){name}") } else { name.to_owned() })
        }
        "Builtin" | "BytecodeHandler" | "Handler" | "Stub" | "RegExp" | "RegExp.>" | "RegExp.<" => {
            Some(text.to_owned())
        }
        _ => None,
    }
}

/// `py::total:/app/shop.py`.
fn python(text: &str) -> Option<String> {
    text.strip_prefix("py::").map(|name| name.replacen(':', " ", 1))
}

/// HotSpot's `int shop.Orders.total(int)`, or an agent's `Lshop/Orders;::total`.
fn java(text: &str) -> Option<String> {
    if let Some((class, method)) = text.strip_prefix('L').and_then(|text| text.split_once(';'))
        && !class.contains([' ', '('])
    {
        return Some(format!("{}.{}", class.replace('/', "."), method.trim_start_matches([':', '.'])));
    }
    let (result, method) = text.split_once(' ').unwrap_or_default();
    let (name, _) = split_parameters(method).unwrap_or_default();
    let is_method = name.contains('.') && !name.contains([' ', ':']) && !result.contains(['(', ':']);
    (is_method.then_some(method).or((text == "Interpreter").then_some(text))).map(str::to_owned)
}

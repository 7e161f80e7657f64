//! The parts of a displayed name.

use perfbridge_trace::{Name, NameKind, Tier};

/// A frame of code, taken apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Code<'a> {
    pub(crate) module: Option<&'a str>,
    pub(crate) function: &'a str,
}

impl<'a> Code<'a> {
    /// The parts of `name`, unless it is a root, a label or a group.
    pub(crate) fn of(name: &'a Name) -> Option<Self> {
        matches!(name.kind, NameKind::Function | NameKind::Unknown).then(|| Self::parse(&name.text))
    }

    /// Reads `[tier]module!function`, of which only the function is required.
    pub(crate) fn parse(text: &'a str) -> Self {
        let tiered = text.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let text = tiered.filter(|(tier, _)| Tier::from_name(tier).is_some()).map_or(text, |(_, rest)| rest);
        // In a name without a module, the `!` of `Add(!0)` or `operator!=` is not the separator.
        let is_module = |module: &str| !module.contains(['(', '<']) && !module.ends_with("operator");
        match text.split_once('!').filter(|(module, _)| is_module(module)) {
            Some((module, function)) => Self { module: Some(module), function },
            None => Self { module: None, function: text },
        }
    }

    /// The type or C++ scope that declares the function.
    pub(crate) fn class(self) -> Option<&'a str> {
        let function = self.function;
        let (mut scope, mut dot) = (None, None);
        for (at, byte) in outside_brackets(function) {
            match byte {
                b':' if function[at..].starts_with("::") => scope = Some(at),
                // The second dot of `Type..ctor` belongs to the method.
                b'.' if !function[..at].ends_with('.') => dot = Some(at),
                b'(' if !function[at..].starts_with("(anonymous namespace)") => {
                    return Some(&function[..scope.or(dot)?]);
                }
                _ => {}
            }
        }
        Some(&function[..scope?])
    }

    /// The function without its parameters.
    pub(crate) fn bare_function(self) -> &'a str {
        let parameters = outside_brackets(self.function).find(|&(_, byte)| byte == b'(');
        parameters.map_or(self.function, |(at, _)| &self.function[..at])
    }
}

/// The ASCII bytes of `text` that lie in no `[…]` or `<…>`, with their positions.
pub(crate) fn outside_brackets(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let mut depth = 0_usize;
    text.bytes().enumerate().filter(move |&(_, byte)| {
        match byte {
            b'[' | b'<' => depth += 1,
            b']' | b'>' => depth = depth.saturating_sub(1),
            _ => return depth == 0 && byte.is_ascii(),
        }
        false
    })
}

/// What a process runs: `Shop` for `dotnet /app/Shop.dll`, else the program itself.
pub(crate) fn application<'a>(program: &'a str, arguments: &'a str) -> &'a str {
    let assembly = || {
        let path = arguments.split([' ', '"']).find_map(|argument| argument.strip_suffix(".dll"))?;
        path.rsplit(['/', '\\']).next()
    };
    program.eq_ignore_ascii_case("dotnet").then(assembly).flatten().unwrap_or(program)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_class_ends_before_the_method() {
        let class = |text| Code::parse(text).class();
        assert_eq!(class("[QuickJitted]m!A.B.Sum(class C.D)"), Some("A.B"));
        assert_eq!(class("m!A.List`1[System.Int32]..ctor()"), Some("A.List`1[System.Int32]"));
        assert_eq!(class("m!A.Größe+<>c.<Run>b__0[X.Y](!0)"), Some("A.Größe+<>c"));
        assert_eq!(class("m.so!WKS::heap<a::b>::mark(c::d)"), Some("WKS::heap<a::b>"));
        assert_eq!(class("m.so!core::fmt::write"), Some("core::fmt"));
        assert_eq!(class("libc.so.6!free.part.0"), None);
    }

    #[test]
    fn a_type_parameter_is_no_module_separator() {
        assert_eq!(Code::parse("List.Add(!0)").module, None);
        assert_eq!(Code::parse("m!List.Add(!0)").module, Some("m"));
    }
}

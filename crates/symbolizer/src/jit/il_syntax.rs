//! Turns parameters in IL assembler syntax, which perf maps have, into the spelling of the runtime's events.

const MAX_DEPTH: usize = 64;
const MAX_SUFFIXES: usize = 64;

/// The built-in types that the two spell differently.
const PRIMITIVES: [(&str, &str); 11] = [
    ("native unsigned int", "unsigned int"),
    ("native uint", "unsigned int"),
    ("native int", "int"),
    ("uint8", "unsigned int8"),
    ("uint16", "unsigned int16"),
    ("uint32", "unsigned int32"),
    ("uint64", "unsigned int64"),
    ("char", "wchar"),
    ("string", "class System.String"),
    ("object", "class System.Object"),
    ("typedref", "refany"),
];

const CONVENTIONS: [&str; 8] =
    ["instance ", "explicit ", "vararg ", "unmanaged ", "cdecl ", "stdcall ", "thiscall ", "fastcall "];

/// From `(string,valuetype [Lib]A/B&)` to `(class System.String,value class B&)`.
pub(super) fn respell_parameters(parameters: &str) -> Option<String> {
    let mut parser = Parser(parameters.strip_prefix('(')?);
    let list = parser.list(")", 0)?;
    parser.0.is_empty().then(|| format!("({list})"))
}

/// Holds what is left of the text.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    /// The text before `end`, which is consumed too.
    fn through(&mut self, end: &str) -> Option<&'a str> {
        let (before, after) = self.0.split_once(end)?;
        self.0 = after;
        Some(before)
    }

    fn list(&mut self, close: &str, depth: usize) -> Option<String> {
        let mut types = Vec::new();
        while !self.eat(close) {
            if depth > MAX_DEPTH || (!types.is_empty() && !self.eat(",")) {
                return None;
            }
            types.push(self.type_(depth + 1)?);
        }
        Some(types.join(","))
    }

    fn type_(&mut self, depth: usize) -> Option<String> {
        let mut text = if self.eat("class ") {
            format!("class {}", self.name()?)
        } else if self.eat("valuetype ") {
            format!("value class {}", self.name()?)
        } else if self.eat("method ") {
            self.function_pointer(depth)?
        } else {
            self.primitive().or_else(|| self.name())?.to_owned()
        };
        for _ in 0..MAX_SUFFIXES {
            if self.eat("<") {
                text += &format!("<{}>", self.list(">", depth)?);
            } else if self.eat("[") {
                text += &format!("[{}]", ",".repeat(self.through("]")?.matches(',').count()));
            } else if let Some(sign) = ["&", "*"].into_iter().find(|sign| self.eat(sign)) {
                text += sign;
            } else if self.eat(" modreq(") {
                text = format!("required_modifier {} {text}", Parser(self.through(")")?).name()?);
            } else if self.eat(" modopt(") {
                text = format!("optional_modifier {} {text}", Parser(self.through(")")?).name()?);
            } else if self.eat(" /* MT: ") {
                // An address, which would give the method another name in each run.
                self.through("*/")?;
            } else {
                return Some(text);
            }
        }
        None
    }

    /// From `unmanaged cdecl void *(int32)` to `fnptr void(int32)`.
    fn function_pointer(&mut self, depth: usize) -> Option<String> {
        while CONVENTIONS.iter().any(|word| self.eat(word)) {}
        let result = (depth <= MAX_DEPTH).then(|| self.type_(depth + 1))??;
        let parameters = self.eat(" *(").then(|| self.list(")", depth))??;
        Some(format!("fnptr {result}({parameters})"))
    }

    fn primitive(&mut self) -> Option<&'static str> {
        let ends_here = |rest: &str| rest.starts_with([',', ')', '>', '[', '&', '*', ' ']);
        let (il, event) =
            PRIMITIVES.into_iter().find(|(il, _)| self.0.strip_prefix(il).is_some_and(ends_here))?;
        self.eat(il).then_some(event)
    }

    /// A type's own name, without its assembly and the types that enclose it.
    fn name(&mut self) -> Option<&'a str> {
        if self.eat("[") {
            self.through("]")?;
        }
        loop {
            // The names that compilers make up start with a part in angle brackets.
            let mut depth = 0usize;
            let end = self.0.bytes().enumerate().position(|(at, byte)| {
                match byte {
                    b'<' if at == 0 || depth > 0 => depth += 1,
                    b'>' if depth > 0 => depth -= 1,
                    _ => return depth == 0 && b",()<>[&* /".contains(&byte),
                }
                false
            });
            let (name, rest) = self.0.split_at(end.unwrap_or(self.0.len()));
            self.0 = rest;
            if !self.eat("/") {
                return Some(name).filter(|name| !name.is_empty());
            }
        }
    }
}

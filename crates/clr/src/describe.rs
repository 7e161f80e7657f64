//! What the runtime's events say of its process.

use perfbridge_trace::Process;

use crate::ClrEvent;

/// Fills in whatever `event` knows and `process` lacks: its name, its arguments, its version of .NET.
pub fn describe_process(process: &mut Process, event: &ClrEvent<'_>) {
    match *event {
        ClrEvent::ProcessInformation { command_line, .. } if process.name.is_empty() => {
            let command_line = command_line.to_string();
            let (name, arguments) = split_command_line(&command_line);
            (process.name, process.arguments) = (name.to_owned(), arguments.to_owned());
        }
        ClrEvent::RuntimeInformation { version, path } if process.runtime.is_none() => {
            process.runtime = runtime_version(version, &path.to_string());
        }
        _ => {}
    }
}

/// The program's name, without its folder and `.exe`, and what follows it.
pub fn split_command_line(line: &str) -> (&str, &str) {
    let line = line.trim();
    let ends_with_exe = |end: usize| line.get(end.saturating_sub(4)..end).is_some_and(is_exe);
    let (program, arguments) = match line.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
        None => {
            // A Windows path may have spaces and no quotes.
            let mut ends = line.match_indices(' ').map(|(at, _)| at).chain([line.len()]);
            let whole_path =
                ends.clone().find(|&end| ends_with_exe(end)).filter(|_| line.get(1..2) == Some(":"));
            line.split_at(whole_path.or(ends.next()).unwrap_or(line.len()))
        }
    };
    let file = program.rsplit(['/', '\\']).next().unwrap_or(program);
    let stem = file.split_at_checked(file.len().saturating_sub(4)).filter(|(_, suffix)| is_exe(suffix));
    (stem.map_or(file, |(stem, _)| stem), arguments.trim_start())
}

fn is_exe(suffix: &str) -> bool {
    suffix.eq_ignore_ascii_case(".exe")
}

/// A shared runtime's folder is named after its exact version, which the event's numbers are not.
fn runtime_version([major, minor, build]: [u16; 3], path: &str) -> Option<String> {
    let mut parts = path.rsplit(['/', '\\']);
    match (parts.next()?, parts.next(), parts.next()) {
        (_, Some(version), Some("Microsoft.NETCore.App")) => Some(version.to_owned()),
        (library, ..) if library.eq_ignore_ascii_case("clr.dll") => {
            Some(format!("Framework {major}.{minor}.{build}"))
        }
        _ => (major >= 5).then(|| format!("{major}.{minor}")),
    }
}

#[cfg(test)]
mod tests {
    use super::split_command_line;

    #[test]
    fn command_lines_of_both_systems_are_split() {
        assert_eq!(split_command_line("/usr/bin/dotnet Shop.dll a.exe"), ("dotnet", "Shop.dll a.exe"));
        assert_eq!(split_command_line(r#""C:\Program Files\Shop.EXE"  -x "y""#), ("Shop", r#"-x "y""#));
        assert_eq!(split_command_line(r"C:\Program Files\dotnet.exe Shop.dll"), ("dotnet", "Shop.dll"));
        assert_eq!(split_command_line("größe"), ("größe", ""));
    }
}

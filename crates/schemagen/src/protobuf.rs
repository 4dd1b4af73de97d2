//! Field numbers and merge markers, from the source of `k8s-pb`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use crate::model::{Types, folded};
use crate::{between, rust_files};

#[derive(Default)]
struct Struct {
    atomic: bool,
    members: Vec<Member>,
}

struct Member {
    name: String,
    number: u32,
    /// The folded name of its struct, if that is in the same package or in core/v1.
    candidates: [String; 2],
    markers: Vec<(String, String)>,
}

type Structs = BTreeMap<String, Struct>;

pub fn annotate(types: &mut Types, folder: &Path) -> Result<()> {
    let mut structs = Structs::new();
    for path in rust_files(folder)? {
        let package = folded(&path.with_file_name("").strip_prefix(folder)?.to_string_lossy());
        read_package(&package, &std::fs::read_to_string(&path)?, &mut structs);
    }
    for (name, message) in types {
        let Some(found) = structs.get(&folded(name)) else { continue };
        message.atomic = found.atomic;
        let json_names: Vec<_> = message.fields.iter().map(|field| folded(&field.name)).collect();
        for field in &mut message.fields {
            match locate(&structs, found, &folded(&field.name), &json_names) {
                Some((numbers, member)) => {
                    field.numbers = numbers;
                    field.flags.extend(flags(&member.markers));
                }
                None => eprintln!("no protobuf number for {name}.{}", field.name),
            }
        }
    }
    Ok(())
}

fn read_package(package: &str, text: &str, structs: &mut Structs) {
    let (mut current, mut markers, mut number) = (String::new(), Vec::new(), None);
    // rustfmt wraps long members after the colon.
    for line in text.replace(":\n        ", ": ").lines().map(str::trim) {
        if let Some((key, value)) = line.strip_prefix("/// +").and_then(|marker| marker.split_once('=')) {
            markers.push((key.to_owned(), value.trim_matches('"').to_owned()));
        } else if let Some(name) = between(line, "pub struct ", " ") {
            current = format!("{package}{}", folded(name));
            let atomic = markers.drain(..).any(|(key, value)| key == "structType" && value == "atomic");
            structs.insert(current.clone(), Struct { atomic, members: Vec::new() });
        } else if let Some(tag) = between(line, "tag = \"", "\"") {
            number = tag.parse().ok();
        } else if let Some((name, rust_type)) = line.strip_prefix("pub ").and_then(|rest| rest.split_once(':'))
            && let (Some(number), Some(owner)) = (number.take(), structs.get_mut(&current))
        {
            let inner = folded(rust_type.rsplit(['<', ':']).next().unwrap_or_default());
            owner.members.push(Member {
                name: folded(name.trim_start_matches("r#")),
                number,
                candidates: [format!("{package}{inner}"), format!("apicorev1{inner}")],
                markers: std::mem::take(&mut markers),
            });
        }
    }
}

/// Finds a field directly, or inside a member that JSON inlines (one with no JSON name of its own).
fn locate<'a>(
    all: &'a Structs,
    owner: &'a Struct,
    name: &str,
    json_names: &[String],
) -> Option<(Vec<u32>, &'a Member)> {
    if let Some(member) = owner.members.iter().find(|member| member.name == name) {
        return Some((vec![member.number], member));
    }
    owner.members.iter().filter(|member| !json_names.contains(&member.name)).find_map(|inlined| {
        let inner = inlined.candidates.iter().find_map(|candidate| all.get(candidate))?;
        let (numbers, member) = locate(all, inner, name, json_names)?;
        Some(([vec![inlined.number], numbers].concat(), member))
    })
}

fn flags(markers: &[(String, String)]) -> Vec<String> {
    let all = |wanted: &'static str| markers.iter().filter(move |(key, _)| key == wanted).map(|(_, v)| v.as_str());
    let mut flags: Vec<_> = all("patchStrategy").flat_map(|value| value.split([',', '|'])).map(str::to_owned).collect();
    flags.extend(all("patchMergeKey").map(|key| format!("mergeKey={key}")));
    flags.extend(all("listType").map(|kind| format!("list={kind}")));
    flags.extend(all("mapType").map(str::to_owned));
    let keys: Vec<_> = all("listMapKey").collect();
    if !keys.is_empty() {
        flags.push(format!("listKeys={}", keys.join(",")));
    }
    flags
}

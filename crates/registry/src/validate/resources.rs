//! Requests, limits and resource claims.

use std::collections::BTreeSet;

use berth_api::{JsonExt, Quantity, check_label_key, check_name, check_subdomain};
use serde_json::Value;

use super::syntax::rule;
use super::{Field, Problems, Syntax};

const HUGE_PAGES: &str = "hugepages-";
/// No machine has more resources than this, and each sum costs a pass over the containers.
pub const MAX_SUMS: usize = 16;

/// An absent quantity is zero.
pub fn millis(quantity: &Value) -> i64 {
    Quantity::of(quantity).map_or(0, Quantity::millis)
}

/// Rounds `limits` and `requests` up to thousandths.
pub fn round_to_millis(resources: &mut Value) {
    let lists = resources.as_object_mut().into_iter().flatten().filter_map(|(_, list)| list.as_object_mut());
    for (_, amount) in lists.flatten().filter(|(_, it)| it.text().ends_with(['u', 'n']) || it.text().contains("e-")) {
        *amount = format!("{}m", millis(amount)).into();
    }
}

/// The most that the containers of a pod have in `list` at any moment, if any of them names the resource.
pub fn total_of_containers(spec: &Value, list: &str, resource: &str) -> Option<Value> {
    let amount = |container: &Value| millis(&container["resources"][list][resource]);
    let (init, main) = (spec["initContainers"].items(), spec["containers"].items());
    let sample = main.iter().chain(init).find_map(|container| container["resources"][list][resource].as_str())?;
    let (mut running, mut peak) = (0_i64, 0);
    for container in init {
        let during = running.saturating_add(amount(container));
        peak = peak.max(during);
        running = if container["restartPolicy"] == "Always" { during } else { running };
    }
    let total = peak.max(main.iter().map(amount).fold(running, i64::saturating_add));
    let is_binary = sample.ends_with('i') && total % 1_024_000 == 0;
    let text = if is_binary { format!("{}Ki", total / 1_024_000) } else { format!("{total}m") };
    Some(text.parse::<Quantity>().ok()?.to_string().into())
}

fn is_extended(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/")
}

pub fn check_container_resource(name: &str) -> Syntax {
    let is_standard = ["cpu", "memory", "ephemeral-storage"].contains(&name) || name.starts_with(HUGE_PAGES);
    check_label_key(name)?;
    rule(is_standard || name.contains('/'), "must be a standard resource or have a domain, as in example.com/gpu")?;
    rule(!is_extended(name) || !name.starts_with("requests."), "must not start with \"requests.\"")
}

fn check_pod_resource(name: &str) -> Syntax {
    rule(matches!(name, "cpu" | "memory") || name.starts_with(HUGE_PAGES), "must be cpu, memory or hugepages-SIZE")
}

pub fn of_container(resources: &Field, claims: &BTreeSet<&str>, problems: &mut Problems) {
    amounts(resources, check_container_resource, problems);
    let (mut whole, mut requests, mut named) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for claim in resources.each("claims") {
        let (name, request) = (claim.value["name"].text(), claim.value["request"].as_str());
        let is_repeated = match request {
            Some(request) => whole.contains(name) || !requests.insert((name, request)),
            None => !whole.insert(name) || named.contains(name),
        };
        named.insert(name);
        problems.text(&claim.at("request"), check_name);
        if is_repeated {
            problems.duplicate(&claim);
        } else if !claims.contains(name) {
            problems.invalid(&claim, "must be one of the names in the pod's resourceClaims");
        }
    }
}

/// Returns the names of the pod's resource claims.
pub fn of_pod<'a>(spec: &Field<'a>, problems: &mut Problems) -> BTreeSet<&'a str> {
    if let Some(overhead) = spec.present("overhead") {
        let as_limits = serde_json::json!({"limits": *overhead});
        amounts(&overhead.holding(&as_limits), check_container_resource, problems);
    }
    spec.present("resources").inspect(|resources| pod_level(spec, resources, problems));
    for claim in spec.each("resourceClaims") {
        problems.required_text(&claim.at("name"), check_name);
        let sources = ["resourceClaimName", "resourceClaimTemplateName"].map(|name| claim.at(name));
        sources.iter().for_each(|source| problems.text(source, check_subdomain));
        if sources[0].is_null() == sources[1].is_null() {
            problems.invalid(&claim, "must have one of resourceClaimName and resourceClaimTemplateName");
        }
    }
    problems.unique(spec.each("resourceClaims").map(|claim| claim.at("name")));
    spec.value["resourceClaims"].items().iter().map(|claim| claim["name"].text()).collect()
}

fn pod_level(spec: &Field, resources: &Field, problems: &mut Problems) {
    if spec["os"]["name"] == "windows" {
        return problems.forbidden(resources, "may not be set for a Windows pod");
    }
    problems.all_forbidden(resources, &["claims"], "may only be set for a container");
    amounts(resources, check_pod_resource, problems);
    for list in ["requests", "limits"] {
        let amounts = resources.at(list);
        let summed = amounts.each_entry().filter(|(name, _)| list == "requests" || name.starts_with(HUGE_PAGES));
        for (name, amount) in summed.filter(|(name, _)| check_pod_resource(name).is_ok()).take(MAX_SUMS) {
            if let Some(total) = total_of_containers(spec, list, name).filter(|total| millis(total) > millis(&amount)) {
                problems.invalid(&amount, format_args!("must be at least the containers' {list} of {}", total.text()));
            }
        }
    }
    for (index, container) in spec["containers"].items().iter().enumerate() {
        for (name, limit) in container["resources"]["limits"].entries() {
            if let Some(pod_limit) = resources["limits"].get(name).filter(|pod_limit| millis(limit) > millis(pod_limit))
            {
                let place = resources.child(&format!("containers[{index}][{name}].limits"), limit);
                problems.invalid(&place, format_args!("must be at most the pod's limit of {}", pod_limit.text()));
            }
        }
    }
}

fn amounts(resources: &Field, check_resource: fn(&str) -> Syntax, problems: &mut Problems) {
    let (mut has_huge_pages, mut has_cpu_or_memory) = (false, false);
    for list in ["limits", "requests"].iter().filter_map(|name| resources.present(name)) {
        problems.non_negative_quantities(&list);
        for (name, amount) in list.each_entry() {
            if let Err(why) = check_resource(name) {
                problems.invalid_value(&amount, &name.into(), why);
            }
            if is_extended(name) && millis(&amount) % 1000 != 0 {
                problems.invalid(&amount, "must be an integer");
            }
            if let Some(size) = name.strip_prefix(HUGE_PAGES).map(|size| millis(&size.into())) {
                has_huge_pages = true;
                if size <= 0 || millis(&amount) % size != 0 {
                    problems.invalid(&amount, "must be a whole number of pages");
                }
            }
            has_cpu_or_memory |= matches!(name, "cpu" | "memory");
        }
    }
    if has_huge_pages && !has_cpu_or_memory {
        problems.forbidden(resources, "huge pages require cpu or memory");
    }
    for (name, request) in resources["requests"].entries() {
        let is_exclusive = is_extended(name) || name.starts_with(HUGE_PAGES);
        let (relation, limit) = match resources["limits"].get(name) {
            Some(limit) if is_exclusive && millis(request) != millis(limit) => ("equal to", limit),
            Some(limit) if millis(request) > millis(limit) => ("less than or equal to", limit),
            None if is_exclusive => {
                problems
                    .missing(&resources.at("limits"), &format!("{name} cannot be overcommitted, so it needs a limit"));
                continue;
            }
            _ => continue,
        };
        let why = format!("must be {relation} {name} limit of {}", limit.text());
        problems.invalid_value(&resources.at("requests"), request, why);
    }
}

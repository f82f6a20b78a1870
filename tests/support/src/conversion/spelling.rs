//! The real webhook passes objects through Go's types, which spell quantities and durations in one way only.

use serde_json::Value;

const RESOURCE_LISTS: [&str; 5] =
    ["/spec/limits", "/spec/resources/requests", "/status/resources", "/status/capacity", "/status/allocatable"];

pub fn respell(object: &mut Value) {
    for list in RESOURCE_LISTS {
        entries(object, list).into_iter().for_each(respell_quantity);
    }
    for mapping in entries(object, "/spec/blockDeviceMappings") {
        mapping.pointer_mut("/ebs/volumeSize").into_iter().for_each(respell_quantity);
    }
    for budget in entries(object, "/spec/disruption/budgets") {
        budget.get_mut("duration").into_iter().for_each(respell_duration);
    }
}

pub fn respell_kubelet(kubelet: &mut Value) {
    entries(kubelet, "/evictionSoftGracePeriod").into_iter().for_each(respell_duration);
}

/// The values of the map or the list at a JSON pointer.
fn entries<'a>(object: &'a mut Value, pointer: &str) -> Vec<&'a mut Value> {
    match object.pointer_mut(pointer) {
        Some(Value::Object(map)) => map.values_mut().collect(),
        Some(Value::Array(list)) => list.iter_mut().collect(),
        _ => Vec::new(),
    }
}

/// A string, with the largest suffix that leaves a whole number: `1000` is `1k`, and `1.5Gi` is `1536Mi`.
fn respell_quantity(quantity: &mut Value) {
    let written = quantity.as_str().map_or_else(|| quantity.to_string(), String::from);
    let (number, suffix) = written.split_at(written.find(char::is_alphabetic).unwrap_or(written.len()));
    let (step, suffixes) = if suffix.ends_with('i') {
        (1024.0, ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])
    } else {
        (1000.0, ["m", "", "k", "M", "G", "T", "P"])
    };
    let (Ok(mut number), Some(mut index)) = (number.parse::<f64>(), suffixes.iter().position(|it| *it == suffix))
    else {
        return;
    };
    while number.fract() != 0.0 && index > 0 {
        number *= step;
        index -= 1;
    }
    while number != 0.0 && number % step == 0.0 && index + 1 < suffixes.len() {
        number /= step;
        index += 1;
    }
    *quantity = format!("{}{}", number.round(), suffixes[index]).into();
}

/// Every unit from the largest down to seconds: `90m` is `1h30m0s`.
fn respell_duration(duration: &mut Value) {
    let mut total = 0;
    for part in duration.as_str().unwrap_or_default().split_inclusive(['h', 'm', 's']) {
        let (number, unit) = part.split_at(part.len() - 1);
        let Ok(number) = number.parse::<u64>() else { return };
        total += match unit {
            "h" => number * 3600,
            "m" => number * 60,
            _ => number,
        };
    }
    *duration = match (total / 3600, total / 60 % 60, total % 60) {
        (0, 0, seconds) => format!("{seconds}s"),
        (0, minutes, seconds) => format!("{minutes}m{seconds}s"),
        (hours, minutes, seconds) => format!("{hours}h{minutes}m{seconds}s"),
    }
    .into();
}

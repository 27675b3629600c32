//! Checks the syntax of a five-field cron schedule. The service validates its frequency.

use std::ops::RangeInclusive;

struct CronField {
    name: &'static str,
    range: RangeInclusive<usize>,
    /// Aliases for the numbers, in order from the start of `range`.
    aliases: &'static [&'static str],
}

const CRON_FIELDS: [CronField; 5] = [
    CronField { name: "minute", range: 0..=59, aliases: &[] },
    CronField { name: "hour", range: 0..=23, aliases: &[] },
    CronField { name: "day of the month", range: 1..=31, aliases: &[] },
    CronField {
        name: "month",
        range: 1..=12,
        aliases: &[
            "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
        ],
    },
    CronField {
        name: "day of the week",
        range: 0..=7,
        aliases: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"],
    },
];

/// Checks `schedule`. The error is the phrase that follows "must" in the message.
pub(super) fn check(schedule: &str) -> Result<(), String> {
    let fields: Vec<_> = schedule.split_whitespace().collect();
    if fields.len() != CRON_FIELDS.len() {
        return Err("be five cron fields: minute, hour, day of the month, month, day of the week"
            .to_owned());
    }
    match CRON_FIELDS
        .iter()
        .zip(fields)
        .find(|(spec, field)| !field.split(',').all(|item| spec.accepts(item)))
    {
        Some((CronField { name, range, .. }, field)) => Err(format!(
            "have a cron {name} from {} to {}, not `{field}`",
            range.start(),
            range.end()
        )),
        None => Ok(()),
    }
}

impl CronField {
    fn accepts(&self, item: &str) -> bool {
        let (span, step) = item.split_once('/').unwrap_or((item, "1"));
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        parse_number(step).is_some_and(|step| step > 0)
            && (span == "*" || (self.contains(first) && self.contains(last)))
    }

    fn contains(&self, value: &str) -> bool {
        parse_number(value).is_some_and(|number| self.range.contains(&number))
            || self.aliases.iter().any(|alias| alias.eq_ignore_ascii_case(value))
    }
}

fn parse_number(text: &str) -> Option<usize> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

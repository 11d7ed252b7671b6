//! Prometheus's text format.

use sluice_engine::{Histogram, QueueStats};
use std::fmt::{Display, Write};
use std::sync::Arc;

/// A family's name, its help, and how to read its value.
pub type Family<T> = (&'static str, &'static str, fn(&T) -> u64);
pub type ByVhost<T> = Vec<(String, T)>;
pub type Queues = ByVhost<Vec<(Arc<str>, QueueStats)>>;

pub fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

pub struct Exposition {
    text: String,
    prefix: &'static str,
    family: &'static str,
}

impl Default for Exposition {
    fn default() -> Self {
        Self { text: String::new(), prefix: "sluice_", family: "" }
    }
}

impl Exposition {
    /// What the names of the next families start with.
    pub fn prefix(&mut self, prefix: &'static str) -> &mut Self {
        self.prefix = prefix;
        self
    }

    /// Begins a family, which is a counter or a histogram if its name says so. Its samples follow.
    pub fn family(&mut self, name: &'static str, help: &str) -> &mut Self {
        let kind = match name {
            _ if name.ends_with("_total") => "counter",
            _ if name.ends_with("_duration_seconds") => "histogram",
            _ => "gauge",
        };
        let _ = writeln!(self.text, "# HELP {0}{name} {help}\n# TYPE {0}{name} {kind}", self.prefix);
        self.family = name;
        self
    }

    pub fn by_vhost<T>(&mut self, families: &[Family<T>], vhosts: &ByVhost<T>) {
        for (name, help, read) in families {
            self.family(name, help);
            vhosts.iter().for_each(|(vhost, it)| self.sample(&[("vhost", vhost)], read(it)));
        }
    }

    pub fn by_queue<T: Display>(
        &mut self,
        (name, help): (&'static str, &str),
        queues: &Queues,
        read: impl Fn(&QueueStats) -> T,
    ) {
        self.family(name, help);
        for (vhost, queues) in queues {
            queues.iter().for_each(|(queue, stats)| self.sample(&[("vhost", vhost), ("queue", queue)], read(stats)));
        }
    }

    pub fn histogram(&mut self, labels: &[(&str, &str)], histogram: &Histogram) {
        let (bounds, mut so_far) = (Histogram::BOUNDS_NS.map(|bound| seconds(bound).to_string()), 0);
        for (bound, count) in bounds.iter().map(String::as_str).chain(["+Inf"]).zip(histogram.counts) {
            so_far += count;
            self.line("_bucket", &[labels, &[("le", bound)]].concat(), so_far);
        }
        self.line("_sum", labels, seconds(histogram.sum_ns));
        self.line("_count", labels, so_far);
    }

    pub fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        self.line("", labels, value);
    }

    fn line(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        self.text.extend([self.prefix, self.family, suffix]);
        for (index, (name, value)) in labels.iter().enumerate() {
            self.text.extend([if index == 0 { "{" } else { "," }, name, "=\""]);
            self.push_escaped(value);
            self.text.push('"');
        }
        let _ = writeln!(self.text, "{} {value}", if labels.is_empty() { "" } else { "}" });
    }

    fn push_escaped(&mut self, value: &str) {
        for character in value.chars() {
            match character {
                '\\' | '"' => self.text.extend(['\\', character]),
                '\n' => self.text.push_str("\\n"),
                _ => self.text.push(character),
            }
        }
    }

    pub fn finish(self) -> String {
        self.text
    }
}

#[cfg(test)]
mod tests {
    use super::Exposition;

    #[test]
    fn a_name_cannot_leave_its_label() {
        let mut out = Exposition::default();
        out.family("x_total", "Help.").sample(&[("queue", "a\"} 1\nb\\"), ("vhost", "/")], 2);
        let expected = [
            "# HELP sluice_x_total Help.",
            "# TYPE sluice_x_total counter",
            r#"sluice_x_total{queue="a\"} 1\nb\\",vhost="/"} 2"#,
        ];
        assert_eq!(out.finish().lines().collect::<Vec<_>>(), expected);
    }
}

//! Turns one list of statistics into a struct, its JSON, its sum, its metrics and its text.

pub struct Metric<T> {
    /// Without the prefix `underpass_`. A name that ends in `_total` is a counter's.
    pub name: &'static str,
    pub help: &'static str,
    pub value: Value<T>,
}

pub enum Value<T> {
    /// `None` leaves the sample out.
    One(fn(&T) -> Option<f64>),
    /// One sample for each value of the label `reason`.
    ByReason(fn(&T) -> Vec<(&str, u64)>),
}

/// Each field of the struct is a field of the JSON, and is followed by these:
///
/// - `sum`: how the field of another value is added to it. Without one, a sum keeps its own.
/// - `metric`: the name, the help and the [`Value`] of each metric that shows it.
/// - `text`: a line, and a sentence for it. The lines are shown in the order in which they sort.
macro_rules! statistics {
    (
        $(#[$outer:meta])*
        pub struct $name:ident {$(
            $(#[$inner:meta])*
            $field:ident: $type:ty {
                $(sum: $sum:expr;)?
                $(metric: $metric:literal, $help:literal, $value:expr;)*
                $(text: $line:expr, $text:expr;)*
            }
        )*}
    ) => {
        $(#[$outer])*
        #[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
        pub struct $name {
            $($(#[$inner])* pub $field: $type,)*
        }

        impl std::ops::AddAssign<&Self> for $name {
            fn add_assign(&mut self, other: &Self) {
                $($({
                    let sum: fn(&mut $type, &$type) = $sum;
                    sum(&mut self.$field, &other.$field);
                })?)*
            }
        }

        impl $name {
            pub(crate) const METRICS: &[$crate::statistic::Metric<Self>] = &[$($(
                $crate::statistic::Metric { name: $metric, help: $help, value: $value },
            )*)*];

            /// The statistics as sentences for people.
            pub fn lines(&self) -> Vec<String> {
                let mut lines = std::collections::BTreeMap::<_, Vec<String>>::new();
                $($({
                    let text: fn(&Self) -> Option<String> = $text;
                    lines.entry($line).or_default().extend(text(self));
                })*)*
                let texts = Vec::from_iter(lines.into_values().map(|parts| parts.join(" ")));
                texts.iter().flat_map(|text| text.lines()).map(Into::into).collect()
            }
        }
    };
}

pub(crate) use statistics;

//! Parses the names that `disabled`, `enable`, `disable`, `remove` and `show` take.

use std::{fmt, str::FromStr};

use package::{Kind, Name};

/// The name of a package, an entry or a component, written as `NAME` or `KIND:NAME`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selector {
    /// The prefix. Without one, `name` is a package, else an entry, else components of any kind.
    pub qualifier: Option<Qualifier>,
    /// The name after the prefix.
    pub name: Name,
}

/// The prefix of a [`Selector`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Qualifier {
    /// A package of the manifest.
    Package,
    /// An entry of a marketplace or catalog.
    Entry,
    /// A component of this kind.
    Component(Kind),
}

/// One item of `disabled`. The last rule that matches a component decides.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DisabledRule {
    /// The components that the rule matches.
    pub selector: Selector,
    /// `false` for `!NAME`, which enables what an earlier rule disables.
    pub is_disabled: bool,
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (qualifier, name) = match text.split_once(':') {
            None => (None, text),
            Some(("package", name)) => (Some(Qualifier::Package), name),
            Some(("entry", name)) => (Some(Qualifier::Entry), name),
            Some((prefix, name)) => match prefix.parse() {
                Ok(Kind::Root) | Err(_) => {
                    return Err(format!(
                        "`{prefix}` is not a kind: use package, entry, plugin, skill, agent, command, \
                         instruction, mcp, hook or setting, or write only `{name}`"
                    ));
                }
                Ok(kind) => (Some(Qualifier::Component(kind)), name),
            },
        };
        Ok(Self { qualifier, name: Name::new(name).map_err(|cause| cause.to_string())? })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.qualifier {
            None => {}
            Some(Qualifier::Package) => f.write_str("package:")?,
            Some(Qualifier::Entry) => f.write_str("entry:")?,
            Some(Qualifier::Component(kind)) => write!(f, "{kind}:")?,
        }
        write!(f, "{}", self.name)
    }
}

impl FromStr for DisabledRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let negated_text = text.strip_prefix('!');
        Ok(Self {
            selector: negated_text.unwrap_or(text).parse()?,
            is_disabled: negated_text.is_none(),
        })
    }
}

impl fmt::Display for DisabledRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_disabled { "" } else { "!" }, self.selector)
    }
}

serde_plain::derive_serialize_from_display!(DisabledRule);
serde_plain::derive_deserialize_from_fromstr!(DisabledRule, "`NAME`, `KIND:NAME` or `!NAME`");

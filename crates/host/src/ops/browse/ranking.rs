//! Scores how well an entry, a component or a server matches the words of a search.

use package::IndexItem;

/// The lower-case terms of a search.
pub struct SearchQuery {
    terms: Vec<String>,
}

/// The scores for a term in one field: as a whole word, at the start of a word, and elsewhere.
type Weights = [u32; 3];

const NAME_WEIGHTS: Weights = [40, 25, 12];
const KEYWORD_WEIGHTS: Weights = [8, 5, 1];
const DESCRIPTION_WEIGHTS: Weights = [10, 6, 2];
const CONTEXT_WEIGHTS: Weights = [3, 2, 1];

/// The score for a name that consists only of the terms.
const FULL_NAME_MATCH_SCORE: u32 = 60;

impl SearchQuery {
    /// Splits `words` at whitespace.
    pub fn new(words: &[impl AsRef<str>]) -> Self {
        let terms = words.iter().flat_map(|text| text.as_ref().split_whitespace());
        Self { terms: terms.map(str::to_lowercase).collect() }
    }

    /// Returns the terms.
    pub fn get_terms(&self) -> &[String] {
        &self.terms
    }

    /// Returns the relevance of `item`, or `None` unless each term occurs in it.
    pub fn score_item(&self, item: &IndexItem) -> Option<u32> {
        let name = item.name.to_lowercase();
        let kind = item.kind.map(|kind| kind.to_string()).unwrap_or_default();
        let context = format!("{kind} {}", item.entry.as_deref().unwrap_or_default());
        let fields = [
            (&name, NAME_WEIGHTS),
            (&item.description.to_lowercase(), DESCRIPTION_WEIGHTS),
            (&item.keywords.join(" ").to_lowercase(), KEYWORD_WEIGHTS),
            (&context.to_lowercase(), CONTEXT_WEIGHTS),
        ];
        let score_term = |term: &String| {
            let singular = term.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(term);
            let field_scores = fields.iter().map(|(text, weights)| {
                score_field(text, term, *weights).max(score_field(text, singular, *weights))
            });
            Some(field_scores.sum::<u32>()).filter(|score| *score > 0)
        };
        let score: u32 = self.terms.iter().map(score_term).sum::<Option<_>>()?;
        let short_name = name.rsplit('/').next().unwrap_or(&name);
        let is_term =
            |word| self.terms.iter().flat_map(|term| split_words(term)).any(|other| other == word);
        Some(score + if split_words(short_name).all(is_term) { FULL_NAME_MATCH_SCORE } else { 0 })
    }
}

fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn score_field(text: &str, term: &str, [word, prefix, infix]: Weights) -> u32 {
    let score_match = |(start, _): (usize, &str)| {
        let starts_word = !text[..start].ends_with(char::is_alphanumeric);
        match (starts_word, text[start + term.len()..].starts_with(char::is_alphanumeric)) {
            (true, false) => word,
            (true, true) => prefix,
            (false, _) => infix,
        }
    };
    text.match_indices(term).map(score_match).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_outranks_a_description_and_a_word_outranks_a_substring() {
        let query = SearchQuery::new(&["Code reviews"]);
        let score_entry = |(name, description): (&str, &str)| {
            let (name, description) = (name.to_owned(), description.to_owned());
            query.score_item(&IndexItem { name, description, ..IndexItem::default() })
        };
        let scores = [
            ("code-reviews", ""),
            ("code-review-bot", "Reviews code."),
            ("code-reviewer", ""),
            ("lint", "Reviews code."),
            ("lint", "Previews barcodes."),
            ("code", "Formats code."),
        ]
        .map(score_entry);
        assert!(scores.is_sorted_by(|a, b| a > b), "{scores:?}");
        assert_eq!(scores.last(), Some(&None));
    }
}

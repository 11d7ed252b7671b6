//! What conditions mean, and which are refused.

use sluice_sql::{Condition, MAX_DEPTH, MAX_SOURCE_BYTES, Operand};

fn lookup(name: &str) -> Operand<'static> {
    match name {
        "size" | "order.items.0.count" | "invoice-id" => Operand::Int(50),
        "price" => Operand::Float(2.5),
        "ratio" => Operand::Float32(0.1),
        "nan" => Operand::Float(f64::NAN),
        "tags" => Operand::Opaque,
        "tenth" => Operand::Text("0.1".into()),
        "word" => Operand::Text("infinity".into()),
        "€uro" | "cafe\u{301}" => Operand::Int(1),
        "region" => Operand::Text("eu-west".into()),
        "quote" => Operand::Text("it's 100%".into()),
        "digits" => Operand::Text("42".into()),
        "urgent" => Operand::Bool(true),
        _ => Operand::Null,
    }
}

/// Unknown is what neither matches nor matches when negated.
fn truth(source: &str) -> Option<bool> {
    let holds = |source: &str| Condition::parse(source).expect(source).matches(&lookup);
    if holds(source) { Some(true) } else { holds(&format!("NOT ({source})")).then_some(false) }
}

fn assert_all(expected: Option<bool>, sources: &str) {
    for source in sources.split(';') {
        assert_eq!(truth(source), expected, "{source}");
    }
}

fn like(text: &str, pattern: &str) -> bool {
    Condition::parse(&format!("x LIKE '{pattern}'")).unwrap().matches(&|_| Operand::Text(text.into()))
}

#[test]
fn operators_follow_jms() {
    assert_all(
        Some(true),
        r#"size = 50; size <> 5; size >= 50.0; price < 3; urgent; urgent = TRUE; region = 'eu-west'; region > 'eu';
        size between 50 and 60; size NOT BETWEEN 1 AND 49; region IN ('us', 'eu-west'); size NOT IN (-1, 2);
        missing IS NULL; size IS NOT NULL; NOT size < 10 AND region LIKE 'eu%'; TRUE OR FALSE AND FALSE;
        2 + 3 * 4 = 14; 10 - 3 - 2 = 5; 7 / 2 = 3; 7 / 2. = 3.5; size % 7 = 1; -size = -50; - -1 = +1;
        0x32 = size; 062 = size; 50L = size; 5E1 = size; 25e-1 = price; .5f = 0.5; -9223372036854775808 < 0;
        quote = 'it''s 100%'; quote LIKE '%100\%' ESCAPE '\'; order.items.0.count = 50; "invoice-id" = 50; "#,
    );
    assert_all(Some(false), "size > 50; region = 'EU-WEST'; region LIKE 'eu!_west' ESCAPE '!'; region NOT LIKE 'e%'");
}

#[test]
fn numbers_are_promoted_as_in_java() {
    assert_all(
        Some(true),
        "ratio = 0.1f; ratio = 1e-1F; -ratio = -.1f; ratio IN (0.1f); ratio BETWEEN 0.05f AND 0.1f; ratio > 0.1;
        ratio * 10 = 1; ratio + 0.2f = 0.3f; ratio * 10.0 > 1; 16777217 = 16777216f; 16777217 > 16777216d; nan <> 1",
    );
    assert_all(Some(false), "ratio = 0.1; ratio = 0.1d; ratio > 0.1f; 0.1 + 0.2 = 0.3; nan = nan; nan < 1; nan >= 1");
    assert_all(None, "3e38f * 10 > 0");
    assert_eq!(truth("convert_string_expressions:tenth = 0.1f AND tenth = 0.1 AND NOT word > 1"), Some(true));
}

#[test]
fn literals_and_identifiers_are_those_of_java() {
    assert_all(
        Some(true),
        "1_000__000 = 1000000; 0b11_0010 = size; 0_62 = size; 0x3_2L = size; 0xFFFFFFFFFFFFFFFFL = -1; 0x1e+2 = 32;
        0xFFFFFFFF > 0; 2_5.0e-0_1 = price; 0x1.4p1 = price; 0x.8p-1f = 0.25; 09.5 = 9.5; €uro = cafe\u{301}",
    );
    for literal in
        ["1_", "1_.0", "1._0", "0x_1", "1_L", "1e_1", "0b2", "08", "0x", "0x1.8", "1e39f", "1e309", "1.0L", "."]
    {
        assert!(Condition::parse(&format!("a = {literal}")).is_err(), "{literal}");
    }
}

#[test]
fn an_array_is_there_but_equals_nothing() {
    assert_all(Some(true), "tags IS NOT NULL");
    assert_all(Some(false), "tags = tags; tags <> 1; tags = 'a'; tags LIKE '%'");
}

#[test]
fn a_missing_value_is_unknown_unless_the_rest_decides() {
    assert_all(
        None,
        "missing; SIZE = 50; missing = missing; missing <> 1; missing + 1 > 0; missing NOT IN ('a'); size = NULL;
        missing NOT LIKE 'a'; missing NOT BETWEEN 1 AND 2; missing AND TRUE; missing OR FALSE; size NOT IN (1, NULL)",
    );
    assert_all(Some(true), "missing OR TRUE; size NOT BETWEEN missing AND 3");
    assert_all(Some(false), "missing AND FALSE; size BETWEEN missing AND 3");
}

#[test]
fn arithmetic_without_an_answer_is_unknown() {
    assert_all(None, "size / 0 = 1; price / 0 > 1; size % 0 = 1; 9223372036854775807 + 1 > 0; region + 1 > 0");
}

#[test]
fn unlike_types_compare_false_unless_conversion_is_asked_for() {
    assert_all(Some(false), "digits = 42; digits <> 42; digits > 1; size LIKE '5%'; urgent = 1");
    let converted = "convert_string_expressions:digits > 9 AND digits + 1 = 43 AND size = '50' AND NOT region > 1";
    assert_eq!(truth(converted), Some(true));
}

#[test]
fn a_bad_condition_is_refused_with_its_position() {
    for (source, error) in [
        ("size >", "at position 7: expected a value, found the end"),
        ("größe = 'a", "at position 9: this ' is never closed"),
        ("a == 1", "at position 4: expected a value, found `=`"),
        ("a = 1 b", "at position 7: expected an operator or the end, found the identifier \"b\""),
        ("(a = 1", "at position 7: expected `)`, found the end"),
        ("a # 1", "at position 3: unexpected character '#'"),
        ("a + 1", "at position 1: expected a condition, found a number"),
        ("a + 'b' = 1", "at position 5: expected a number, found a string"),
        ("a > TRUE", "at position 5: booleans compare only with = and <>"),
        ("a IN (b)", "at position 7: IN takes only literals"),
        ("a LIKE 'x' ESCAPE 'ab'", "at position 19: the escape must be one character"),
        ("a LIKE 'x!' ESCAPE '!'", "at position 8: the pattern ends in its escape character"),
        ("a = 9223372036854775808", "at position 5: the number does not fit 64 bits"),
        ("a = 1x", "at position 5: `1x` is not a number, or is too large"),
    ] {
        assert_eq!(Condition::parse(source).expect_err(source).to_string(), error);
    }
}

#[test]
fn size_and_depth_are_limited_but_long_chains_are_not_deep() {
    let nested = |depth| format!("{}urgent{}", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(truth(&nested(MAX_DEPTH)), Some(true));
    for source in [nested(MAX_DEPTH + 1), "NOT ".repeat(1000), "-".repeat(4000)] {
        assert_eq!(Condition::parse(&source).unwrap_err().text, "nested more than 32 deep");
    }
    assert_eq!(Condition::parse(&" ".repeat(MAX_SOURCE_BYTES + 1)).unwrap_err().position, MAX_SOURCE_BYTES + 1);
    assert_eq!(truth(&format!("{}0 = 2000", "1+".repeat(2000))), Some(true));
    assert!(Condition::parse(&format!("a LIKE '%{}%'", "_".repeat(129))).is_err());
    assert!(like(&"é".repeat(128), &format!("%{}%", "_".repeat(128))));
}

#[test]
fn like_agrees_with_backtracking_on_every_short_pattern() {
    fn backtrack(text: &[char], pattern: &[char]) -> bool {
        match pattern {
            [] => text.is_empty(),
            ['%', rest @ ..] => (0..=text.len()).any(|skip| backtrack(&text[skip..], rest)),
            [wanted, rest @ ..] => {
                text.first().is_some_and(|c| *wanted == '_' || c == wanted) && backtrack(&text[1..], rest)
            }
        }
    }
    fn words(alphabet: &[char], longest: u32) -> Vec<Vec<char>> {
        let base = alphabet.len();
        let word = |length, number: usize| (0..length).map(|at| alphabet[number / base.pow(at) % base]).collect();
        (0..=longest).flat_map(|length| (0..base.pow(length)).map(move |number| word(length, number))).collect()
    }
    for pattern in words(&['a', 'é', '_', '%'], 5) {
        for text in words(&['a', 'é'], 4) {
            let found = like(&String::from_iter(&text), &String::from_iter(&pattern));
            assert_eq!(found, backtrack(&text, &pattern), "{text:?} LIKE {pattern:?}");
        }
    }
}

#[test]
fn like_finishes_on_a_pattern_that_would_backtrack_for_ever() {
    assert!(!like(&"a".repeat(100_000), &format!("{}%b%", "%a_".repeat(1000))));
}

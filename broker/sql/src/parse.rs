//! Builds the syntax tree by recursive descent, and refuses what no message could make well typed.

use crate::expr::{Comparison, Expr, Operator};
use crate::like::Pattern;
use crate::token::Token;
use crate::{MAX_DEPTH, Operand, SyntaxError};

type Parsed<T = Expr> = Result<T, SyntaxError>;
type Rule = fn(&mut Parser) -> Parsed;

const COMPARISONS: [(&str, Comparison); 7] = [
    ("=", Comparison::Equal),
    ("<>", Comparison::Unequal),
    ("!=", Comparison::Unequal),
    ("<", Comparison::Less),
    ("<=", Comparison::AtMost),
    (">", Comparison::Greater),
    (">=", Comparison::AtLeast),
];

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Condition,
    Number,
    Text,
}

/// `None` for what only a message can tell.
fn type_of(expr: &Expr) -> Option<Type> {
    match expr {
        Expr::Identifier(_) | Expr::Literal(Operand::Null) => None,
        Expr::Literal(Operand::Int(_) | Operand::Float32(_) | Operand::Float(_)) | Expr::Arithmetic(..) => {
            Some(Type::Number)
        }
        Expr::Literal(Operand::Text(_)) => Some(Type::Text),
        _ => Some(Type::Condition),
    }
}

fn require(expr: Expr, wanted: Type, position: usize) -> Parsed {
    let name = |kind| match kind {
        Type::Condition => "a condition",
        Type::Number => "a number",
        Type::Text => "a string",
    };
    match type_of(&expr) {
        Some(found) if found != wanted => {
            Err(SyntaxError { position, text: format!("expected {}, found {}", name(wanted), name(found)) })
        }
        _ => Ok(expr),
    }
}

pub(crate) fn condition(mut tokens: Vec<(Token, usize)>) -> Parsed {
    tokens.reverse();
    let mut parser = Parser { tokens, depth: 0 };
    if *parser.peek() == Token::End {
        return Ok(Expr::Literal(Operand::Bool(true)));
    }
    let position = parser.position();
    let expr = parser.disjunction()?;
    match parser.peek() {
        Token::End => require(expr, Type::Condition, position),
        _ => Err(parser.expected("an operator or the end")),
    }
}

struct Parser {
    /// The next token is last. `Token::End` is never taken.
    tokens: Vec<(Token, usize)>,
    depth: usize,
}

impl Parser {
    fn disjunction(&mut self) -> Parsed {
        self.logic("OR", Self::conjunction, Expr::Any)
    }

    fn conjunction(&mut self) -> Parsed {
        self.logic("AND", Self::negation, Expr::All)
    }

    fn logic(&mut self, word: &'static str, term: Rule, join: fn(Vec<Expr>) -> Expr) -> Parsed {
        let position = self.position();
        let first = term(self)?;
        if *self.peek() != Token::Word(word) {
            return Ok(first);
        }
        let mut terms = vec![require(first, Type::Condition, position)?];
        while self.take(word) {
            terms.push(self.typed(term, Type::Condition)?);
        }
        Ok(join(terms))
    }

    fn negation(&mut self) -> Parsed {
        if !self.take("NOT") {
            return self.predicate();
        }
        Ok(Expr::Not(self.nested(|parser| parser.typed(Self::negation, Type::Condition))?.into()))
    }

    fn predicate(&mut self) -> Parsed {
        let position = self.position();
        let value = self.sum()?;
        if let Some(how) = self.take_one_of(&COMPARISONS) {
            let right = self.comparand(&value, how)?;
            return Ok(Expr::Compare(value.into(), how, right));
        }
        if self.take("IS") {
            let negated = self.take("NOT");
            self.expect("NULL")?;
            let test = Expr::IsNull(value.into());
            return Ok(if negated { Expr::Not(test.into()) } else { test });
        }
        let negated = self.take("NOT");
        if self.take("BETWEEN") {
            let low = self.comparand(&value, Comparison::AtLeast)?;
            self.expect("AND")?;
            let high = self.comparand(&value, Comparison::AtMost)?;
            Ok(Expr::Between { value: value.into(), low, high, negated })
        } else if self.take("IN") {
            Ok(Expr::In { list: self.list()?, value: value.into(), negated })
        } else if self.take("LIKE") {
            Ok(Expr::Like { value: require(value, Type::Text, position)?.into(), pattern: self.pattern()?, negated })
        } else if negated {
            Err(self.expected("BETWEEN, IN or LIKE"))
        } else {
            Ok(value)
        }
    }

    fn comparand(&mut self, left: &Expr, how: Comparison) -> Parsed<Box<Expr>> {
        let position = self.position();
        let right = match type_of(left) {
            Some(wanted) => self.typed(Self::sum, wanted)?,
            None => self.sum()?,
        };
        if !how.is_equality() && type_of(left).or(type_of(&right)) == Some(Type::Condition) {
            return Err(SyntaxError { position, text: "booleans compare only with = and <>".into() });
        }
        Ok(right.into())
    }

    fn list(&mut self) -> Parsed<Vec<Operand<'static>>> {
        self.expect("(")?;
        let mut items = Vec::new();
        loop {
            let position = self.position();
            match self.signed()? {
                Expr::Literal(item) => items.push(item),
                _ => return Err(SyntaxError { position, text: "IN takes only literals".into() }),
            }
            if !self.take(",") {
                return self.expect(")").map(|()| items);
            }
        }
    }

    fn pattern(&mut self) -> Parsed<Pattern> {
        let position = self.position();
        let source = self.text()?;
        let mut escape = None;
        if self.take("ESCAPE") {
            let position = self.position();
            let text = "the escape must be one character";
            escape = Some(self.text()?.parse().map_err(|_| SyntaxError { position, text: text.into() })?);
        }
        Pattern::new(&source, escape).map_err(|text| SyntaxError { position, text })
    }

    fn sum(&mut self) -> Parsed {
        self.arithmetic(&[("+", Operator::Add), ("-", Operator::Subtract)], Self::product)
    }

    fn product(&mut self) -> Parsed {
        self.arithmetic(&[("*", Operator::Multiply), ("/", Operator::Divide), ("%", Operator::Remainder)], Self::signed)
    }

    fn arithmetic(&mut self, operators: &[(&'static str, Operator)], term: Rule) -> Parsed {
        let position = self.position();
        let (first, mut rest) = (term(self)?, Vec::new());
        while let Some(operator) = self.take_one_of(operators) {
            rest.push((operator, self.typed(term, Type::Number)?));
        }
        if rest.is_empty() {
            Ok(first)
        } else {
            Ok(Expr::Arithmetic(require(first, Type::Number, position)?.into(), rest))
        }
    }

    fn signed(&mut self) -> Parsed {
        let Some(sign) = self.take_one_of(&[("+", 1), ("-", -1)]) else { return self.primary() };
        let literal = match *self.peek() {
            Token::Int(value) => self.int(value * i128::from(sign))?,
            Token::Float32(value) => Operand::Float32(value * sign as f32),
            Token::Float(value) => Operand::Float(value * sign as f64),
            _ => {
                let operand = self.nested(|parser| parser.typed(Self::signed, Type::Number))?;
                return Ok(Expr::Arithmetic(
                    operand.into(),
                    vec![(Operator::Multiply, Expr::Literal(Operand::Int(sign)))],
                ));
            }
        };
        self.tokens.pop();
        Ok(Expr::Literal(literal))
    }

    fn primary(&mut self) -> Parsed {
        if self.take("(") {
            let inner = self.nested(Self::disjunction)?;
            return self.expect(")").map(|()| inner);
        }
        let expr = match self.peek() {
            Token::Identifier(name) => Expr::Identifier(name.clone()),
            Token::Text(text) => Expr::Literal(Operand::Text(text.clone().into())),
            Token::Int(value) => Expr::Literal(self.int(*value)?),
            Token::Float32(value) => Expr::Literal(Operand::Float32(*value)),
            Token::Float(value) => Expr::Literal(Operand::Float(*value)),
            Token::Word(word @ ("TRUE" | "FALSE")) => Expr::Literal(Operand::Bool(*word == "TRUE")),
            Token::Word("NULL") => Expr::Literal(Operand::Null),
            _ => return Err(self.expected("a value")),
        };
        self.tokens.pop();
        Ok(expr)
    }

    fn int(&self, value: i128) -> Parsed<Operand<'static>> {
        value.try_into().map(Operand::Int).map_err(|_| self.error("the number does not fit 64 bits".into()))
    }

    fn text(&mut self) -> Parsed<String> {
        let Token::Text(text) = self.peek().clone() else { return Err(self.expected("a string in single quotes")) };
        self.tokens.pop();
        Ok(text)
    }

    fn typed(&mut self, rule: Rule, wanted: Type) -> Parsed {
        let position = self.position();
        require(rule(self)?, wanted, position)
    }

    fn nested(&mut self, rule: Rule) -> Parsed {
        if self.depth == MAX_DEPTH {
            return Err(self.error(format!("nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let expr = rule(self);
        self.depth -= 1;
        expr
    }

    fn peek(&self) -> &Token {
        self.tokens.last().map_or(&Token::End, |(token, _)| token)
    }

    fn position(&self) -> usize {
        self.tokens.last().map_or(1, |(_, position)| *position)
    }

    fn take(&mut self, word: &'static str) -> bool {
        self.tokens.pop_if(|(token, _)| *token == Token::Word(word)).is_some()
    }

    fn take_one_of<T: Copy>(&mut self, words: &[(&'static str, T)]) -> Option<T> {
        words.iter().find(|(word, _)| self.take(word)).map(|(_, meaning)| *meaning)
    }

    fn expect(&mut self, word: &'static str) -> Parsed<()> {
        if self.take(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    fn expected(&self, wanted: &str) -> SyntaxError {
        let found = match self.peek() {
            Token::Identifier(name) => format!("the identifier {name:?}"),
            Token::Text(_) => "a string".into(),
            Token::Int(_) | Token::Float32(_) | Token::Float(_) => "a number".into(),
            Token::Word(word) => format!("`{word}`"),
            Token::End => "the end".into(),
        };
        self.error(format!("expected {wanted}, found {found}"))
    }

    fn error(&self, text: String) -> SyntaxError {
        SyntaxError { position: self.position(), text }
    }
}

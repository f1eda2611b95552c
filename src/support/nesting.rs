//! The limit on how deep brackets may go.

const MAX_NESTING: usize = 64;

pub fn check<'a>(tokens: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut depth = 0usize;
    for token in tokens {
        match token {
            "[" | "{" if depth == MAX_NESTING => {
                return Err(format!("it is nested more than the limit of {MAX_NESTING} deep"));
            }
            "[" | "{" => depth += 1,
            "]" | "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

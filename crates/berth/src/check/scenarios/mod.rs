//! The scenarios. Each gives a sentence about what it saw, or stops.

mod drain;
mod early_death;
mod even_spread;
mod removal;
mod whole_list;

use std::fmt;

use clap::ValueEnum;

use super::outcome::Stop;
use super::stage::Stage;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Scenario {
    EarlyDeath,
    EvenSpread,
    WholeList,
    PromptRemoval,
    BoundedDrain,
    TaintEviction,
}

impl Scenario {
    pub fn promise(self) -> &'static str {
        match self {
            Self::EarlyDeath => "Causes, not symptoms",
            Self::EvenSpread => "Even by default",
            Self::WholeList => "Nothing is dropped silently",
            Self::BoundedDrain => "Bounded drains",
            Self::PromptRemoval | Self::TaintEviction => "Gone when it is gone",
        }
    }

    pub async fn play(self, stage: &Stage, round: u32) -> Result<String, Stop> {
        let name = &format!("{self}-{round}");
        match self {
            Self::EarlyDeath => early_death::play(stage, name).await,
            Self::EvenSpread => even_spread::play(stage, name).await,
            Self::WholeList => whole_list::play(stage, name).await,
            Self::PromptRemoval => removal::by_eviction(stage, name).await,
            Self::BoundedDrain if stage.disruptive => drain::play(stage, name).await,
            Self::TaintEviction if stage.disruptive => removal::by_taint(stage, name).await,
            Self::BoundedDrain => Err(Stop::skip("it cordons a node, so it needs --disruptive")),
            Self::TaintEviction => Err(Stop::skip("it taints a node, so it needs --disruptive")),
        }
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

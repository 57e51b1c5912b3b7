//! How the policy that a session had stands to the one that it is held to.

use std::collections::HashSet;

use vouchsafe_policy::{Authority, Capability, Layer, Policy, Rule, Setting, Trust, Verdict};

use crate::views::audit::access::holds_for_history;
use crate::views::audit::conditions::managed_layer;

/// No file has this name, so a decision that it is the source of is the standard's.
pub const LACKING: &str = "";

/// The rules, hosts and untrusted sources of `standard` that were not in force.
pub fn lacking(standard: &Layer, authority: &Authority) -> Layer {
    let holds = |(layer, rule): &(&Layer, &Rule)| {
        rule.capability != Capability::Read || holds_for_history(layer, authority)
    };
    let in_force = |verdict| -> HashSet<_> {
        authority.policy.rules(verdict).filter(holds).map(|(_, rule)| rule.to_string()).collect()
    };
    let denied = in_force(Verdict::Deny);
    let asked = in_force(Verdict::Ask);
    let mut layer = Layer { origin: LACKING.to_owned(), ..standard.clone() };
    // These are checked by themselves, and here they would only change other verdicts.
    layer.max_profile = None;
    layer.sandbox = None;
    // One breach should not count twice.
    drop_implied(&mut layer);
    layer.rules.retain(|(verdict, rule)| {
        let rule = rule.to_string();
        match verdict {
            Verdict::Deny => !denied.contains(&rule),
            Verdict::Ask => !denied.contains(&rule) && !asked.contains(&rule),
            Verdict::Allow => false,
        }
    });
    let managed = managed_layer(&authority.policy);
    layer.trust.retain(|rule| {
        rule.trust == Trust::Untrusted && managed.is_none_or(|it| !it.trust.contains(rule))
    });
    layer
}

/// A bare name is a rule for any depth, and one for where that name leads from the top. This drops the
/// second unless it leads elsewhere.
fn drop_implied(layer: &mut Layer) {
    let at_the_top = layer.rules.iter().filter_map(|(verdict, rule)| {
        let text = rule.to_string();
        let (top, name) = text.rsplit_once("/**/")?;
        Some((verdict.name(), format!("{top}/{name}")))
    });
    let implied: HashSet<_> = at_the_top.collect();
    layer.rules.retain(|(verdict, rule)| {
        rule.pattern().is_none() || !implied.contains(&(verdict.name(), rule.to_string()))
    });
}

/// How the managed policy falls short of being `standard`, if it does. A machine may add the
/// rules that `standard` has `in_force`.
pub fn difference(standard: &Layer, in_force: &Layer, policy: &Policy) -> Option<String> {
    let Some(managed) = managed_layer(policy) else {
        return Some("it had no managed policy".to_owned());
    };
    let settings = Setting::ALL.iter().filter(|it| (it.value)(standard) != (it.value)(managed));
    let mut keys: Vec<_> = settings
        .map(|it| {
            let [had, wanted] = [managed, standard]
                .map(|layer| (it.value)(layer).unwrap_or_else(|| "unset".to_owned()));
            format!("{} was {had} and not {wanted}", it.key)
        })
        .collect();
    let rules = |layer: &Layer| -> Vec<_> {
        let rules =
            layer.rules.iter().filter(|(_, it)| !layer.is_a_copy(it)).map(|(verdict, rule)| {
                let may_be_resolved = *verdict != Verdict::Allow && rule.pattern().is_some();
                (format!("{verdict} {rule}"), may_be_resolved)
            });
        let trust = layer.trust.iter().filter(|it| !layer.is_a_copy(&it.subject)).map(|it| {
            let may_be_resolved = it.trust == Trust::Untrusted && it.subject.path().is_some();
            (format!("{} {}", it.trust, it.subject), may_be_resolved)
        });
        rules.chain(trust).collect()
    };
    let possible = [rules(standard), rules(in_force)].concat();
    let mut as_written = standard.clone();
    drop_implied(&mut as_written);
    let wanted = rules(&as_written);
    let had = rules(managed);
    let is_in = |list: &[(String, bool)], rule: &str| list.iter().any(|(it, _)| it == rule);
    keys.extend(
        wanted.iter().filter(|(it, _)| !is_in(&had, it)).map(|(it, _)| format!("no `{it}`")),
    );
    for (position, (rule, may_be_resolved)) in had.iter().enumerate() {
        // A machine puts before a restriction that is written through a link the same for its target.
        let next = had.get(position + 1).filter(|(_, is_path)| *is_path && *may_be_resolved);
        if !is_in(&possible, rule) && next.is_none_or(|(next, _)| !is_in(&possible, next)) {
            keys.push(format!("also `{rule}`"));
        }
    }
    let keys = vouchsafe_common::text::some_of(keys.into_iter())?;
    Some(format!("its managed policy was different: {keys}"))
}

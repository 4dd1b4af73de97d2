//! Whether a pod fits beside the pods on a node, and beside those for which room is reserved there.

use berth_view::{Pod, Rejection};

use crate::fleet::{Fleet, SlotId};
use crate::neighbours::Neighbours;
use crate::screen::Screen;

/// What stands in the way because of other pods. `neighbours` must be counted against the fleet as it is.
pub fn obstacle(
    fleet: &mut Fleet,
    screen: &mut Screen,
    pod: &Pod,
    slot: SlotId,
    neighbours: &Neighbours,
) -> Option<Rejection> {
    among_placed(fleet, pod, slot, neighbours).or_else(|| {
        // A nominee may never arrive, so the pod must fit both with and without it.
        let nominees = fleet.nominees_before(pod, slot);
        if nominees.is_empty() {
            return None;
        }
        nominees.iter().for_each(|nominee| fleet.suppose(nominee, slot, 1));
        let rejection = among_placed(fleet, pod, slot, &Neighbours::count(fleet, screen, &pod.shape));
        nominees.iter().for_each(|nominee| fleet.suppose(nominee, slot, -1));
        rejection
    })
}

fn among_placed(fleet: &Fleet, pod: &Pod, id: SlotId, neighbours: &Neighbours) -> Option<Rejection> {
    let (slot, shape) = (&fleet.slots[id], &pod.shape);
    if let Some((claim, _)) = shape.claims(&pod.key).find(|(claim, _)| fleet.is_taken(claim)) {
        return Some(Rejection::ClaimInUse(claim.name));
    }
    if let Some(taken) = shape.host_ports.iter().find(|port| slot.ports.iter().any(|held| held.clashes_with(port))) {
        return Some(Rejection::HostPort(taken.port));
    }
    let short = shape.requests.iter().find(|(resource, amount)| !slot.has_room(resource, *amount));
    short.map(|(resource, _)| Rejection::Insufficient(resource.clone())).or_else(|| neighbours.rejection(id))
}

//! Which of a person's commands are carried out.

use localpool_api::{CommandAnswer, Reason};
use localpool_plan::agent::*;

use super::scene::*;
use crate::objects::PATH;

#[test]
fn a_command_is_carried_out_once_and_not_after_it_has_expired() {
    let scene = scene();
    let command = scene.command("disk-of-node1");
    let request = Request::Command(command.clone());
    assert_eq!(request.check_expiry(scene.now), Ok(()));
    assert_eq!(request.check_expiry(command.expires.0), Err(CommandRefusal::Expired));

    let mut pool_node = scene.inventory.pool_node.unwrap();
    pool_node.spec.commands.push(command);
    for (answered, expected) in [("c0", Some(request)), ("c1", None)] {
        let answer = CommandAnswer { id: answered.into(), refusal: None };
        pool_node.status.as_mut().unwrap().answers = vec![answer];
        let mut restarted = Inventory::default();
        assert_eq!(restarted.note_pool_node(Event::Put(pool_node.clone())).requests, ["c1"]);
        assert_eq!(restarted.unanswered("c1"), expected);
    }
}

#[test]
fn a_disk_is_accepted_only_in_place_of_the_expected_one_when_that_is_really_gone() {
    // The disk that the command gives up, the path's fault, the disk that is there, and the refusal.
    let table = [
        ("disk-of-node1", Some(Reason::DiskChanged), "new", None),
        ("earlier", Some(Reason::DiskChanged), "new", Some("run the command again")),
        (
            "disk-of-node1",
            Some(Reason::IdentityDamaged),
            "new",
            Some("no volume has to be given up"),
        ),
        ("disk-of-node1", None, "disk-of-node1", Some("nothing to accept")),
    ];
    for (given_up, fault, found, refusal) in table {
        let mut scene = scene();
        scene.path().fault = fault.map(cause);
        let command = scene.command(given_up);
        let checked = (scene.inventory.check_disk(&command))
            .and(scene.inventory.check_accept(PATH))
            .and(check_new_disk(&command, found));
        match (checked, refusal) {
            (Err(error), Some(words)) => assert!(error.to_string().contains(words), "{error}"),
            outcome => assert_eq!(outcome, (Ok(()), None)),
        }
    }
}

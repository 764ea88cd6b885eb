use duebridge_config::Status::{self, Active, Draft, Error, Paused, Provisioning};
use duebridge_config::Trigger::{Delivered, EmployeeSets, Failed, PipelineRead, PipelineReports};
use duebridge_config::next_status;

#[test]
fn every_status_and_trigger_has_the_documented_outcome() {
    let (d, v, a, e, p) = (Some(Draft), Some(Provisioning), Some(Active), Some(Error), Some(Paused));
    let mut table = vec![
        (PipelineRead, [v, v, a, e, p]),
        (PipelineReports(Active), [None, a, a, e, p]),
        (Failed, [d, v, e, e, p]),
        (Delivered { another_is_failed: false }, [d, v, a, a, p]),
        (Delivered { another_is_failed: true }, [d, v, a, e, p]),
        (EmployeeSets(Paused), [None, None, p, p, None]),
        (EmployeeSets(Active), [None, None, None, None, a]),
    ];
    table.extend([Draft, Provisioning, Error, Paused].map(|to| (PipelineReports(to), [None; 5])));
    table.extend([Draft, Provisioning, Error].map(|to| (EmployeeSets(to), [None; 5])));
    for (trigger, expected) in table {
        assert_eq!(Status::ALL.map(|from| next_status(from, trigger).ok()), expected, "{trigger:?}");
    }
}

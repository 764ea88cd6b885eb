use duebridge_config::Status::{self, Active, Draft, Error, Paused, Provisioning, Retired};
use duebridge_config::Trigger::{Delivered, EmployeeSets, Failed, PipelineRead, PipelineReports};
use duebridge_config::next_status;

#[test]
fn every_status_and_trigger_has_the_documented_outcome() {
    let (d, v, a, e, p) = (Some(Draft), Some(Provisioning), Some(Active), Some(Error), Some(Paused));
    let r = Some(Retired);
    let mut table = vec![
        (PipelineRead, [v, v, a, e, p, r]),
        (PipelineReports(Active), [None, a, a, e, p, None]),
        (Failed, [d, v, e, e, p, r]),
        (Delivered { another_is_failed: false }, [d, v, a, a, p, r]),
        (Delivered { another_is_failed: true }, [d, v, a, e, p, r]),
        (EmployeeSets(Paused), [None, None, p, p, None, None]),
        (EmployeeSets(Active), [None, None, None, None, a, None]),
        (EmployeeSets(Retired), [None, r, r, r, r, None]),
    ];
    table.extend([Draft, Provisioning, Error, Paused, Retired].map(|to| (PipelineReports(to), [None; 6])));
    table.extend([Draft, Provisioning, Error].map(|to| (EmployeeSets(to), [None; 6])));
    for (trigger, expected) in table {
        assert_eq!(Status::ALL.map(|from| next_status(from, trigger).ok()), expected, "{trigger:?}");
    }
}

mod histories;
mod publishing;
mod rig;
